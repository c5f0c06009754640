/* flowring._native: the bridge's one call, and the loops over lists that Python itself would make slow. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <structmember.h>

#include "bindings/bridge/bridge.h"

#include <pthread.h>

#define PACKED_BYTES_MAX (256 * KIB) /* At a time, so that it stays in the cache. */

/* Text that is not UTF-8 survives the round trip, as a file's name does. */
#define ESCAPING "surrogateescape"

static PyObject *bytes_of(struct flowring_slice slice) {
    return PyBytes_FromStringAndSize(slice.data, (Py_ssize_t)slice.size);
}

/* None leaves the view empty. Release it whatever the outcome. */
static bool view_of(PyObject *object, Py_buffer *view, struct flowring_slice *slice) {
    *view = (Py_buffer){0};
    if (object != Py_None && PyObject_GetBuffer(object, view, PyBUF_SIMPLE) < 0)
        return false;
    *slice = (struct flowring_slice){view->buf, (size_t)view->len};
    return true;
}

/* ---- Calling ---- */

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    int operation = text != NULL ? bridge_find(text) : -1;
    if (operation < 0 && text != NULL)
        PyErr_SetObject(PyExc_KeyError, name);
    return operation >= 0 ? PyLong_FromLong(operation) : NULL;
}

static PyObject *answer(int operation, struct call *call) {
    PyThreadState *thread = bridge_may_block(operation) ? PyEval_SaveThread() : NULL;
    enum flowring_status status = bridge_call(operation, call);
    if (thread != NULL)
        PyEval_RestoreThread(thread);
    PyObject *out =
        bytes_of(status == FLOWRING_OK ? encoder_slice(&call->out) : flowring_text(call->error.message));
    encoder_fini(&call->out);
    return Py_BuildValue("iKN", status, (unsigned long long)call->result, out);
}

static PyObject *call(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int operation;
    unsigned long long handle, other;
    long long number;
    PyObject *text, *data;
    Py_buffer text_view = {0}, data_view = {0};
    struct call made;
    if (!PyArg_ParseTuple(arguments, "iKKLOOi", &operation, &handle, &other, &number, &text, &data,
                          &made.timeout_ms))
        return NULL;
    made.handle = handle;
    made.other = other;
    made.number = number;
    PyObject *result = view_of(text, &text_view, &made.text) && view_of(data, &data_view, &made.data)
                           ? answer(operation, &made)
                           : NULL;
    PyBuffer_Release(&text_view);
    PyBuffer_Release(&data_view);
    return result;
}

static PyObject *provider_hook;

static PyObject *set_provider_hook(PyObject *Py_UNUSED(module), PyObject *hook) {
    Py_XDECREF(provider_hook);
    provider_hook = Py_NewRef(hook);
    Py_RETURN_NONE;
}

static enum flowring_status ask_provider(struct call *call) {
    PyGILState_STATE state = PyGILState_Ensure();
    int status = FLOWRING_SYSTEM;
    unsigned long long version = 0;
    PyObject *out;
    PyObject *reply =
        PyObject_CallFunction(provider_hook, "KNNKK", (unsigned long long)call->handle, bytes_of(call->text),
                              call->data.data != NULL ? bytes_of(call->data) : Py_NewRef(Py_None),
                              (unsigned long long)call->other, (unsigned long long)call->result);
    if (reply == NULL || !PyArg_ParseTuple(reply, "iKS", &status, &version, &out)) {
        PyErr_WriteUnraisable(provider_hook);
        status = FAIL(&call->error, FLOWRING_SYSTEM, "the provider's answer cannot be used");
    } else if (status == FLOWRING_OK) {
        encode_raw(&call->out, PyBytes_AsString(out), (size_t)PyBytes_Size(out));
    } else {
        error_write(&call->error, "%s", PyBytes_AsString(out));
    }
    call->result = version;
    Py_XDECREF(reply);
    PyGILState_Release(state);
    return status;
}

static void hang(void *Py_UNUSED(nothing)) {
    for (;;)
        (void)pause(); /* The thread takes no signals. */
}

/* An interpreter that is exiting ends any thread that calls it, and the node's must not end halfway. */
enum flowring_status bridge_ask_provider(struct call *call) {
    volatile enum flowring_status status;
    pthread_cleanup_push(hang, NULL);
    status = ask_provider(call);
    pthread_cleanup_pop(false);
    return status;
}

/* ---- Packing ---- */

static bool add_text(struct encoder *out, PyObject *text, bool may_be_none) {
    if (text == Py_None && may_be_none) {
        pack_text(out, (struct flowring_slice){NULL, 0});
        return true;
    }
    PyObject *bytes = PyUnicode_Check(text) ? PyUnicode_AsEncodedString(text, "utf-8", ESCAPING)
                      : PyBytes_Check(text)
                          ? Py_NewRef(text)
                          : PyErr_Format(PyExc_TypeError, "%R is neither str nor bytes", text);
    if (bytes != NULL)
        pack_text(out, (struct flowring_slice){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)});
    Py_XDECREF(bytes);
    return bytes != NULL;
}

/* Each row is a tuple of texts. */
static bool add_rows(struct encoder *out, PyObject *rows, bool may_be_none) {
    PyObject *iterator = rows != NULL ? PyObject_GetIter(rows) : NULL;
    bool is_added = iterator != NULL;
    for (PyObject *row; is_added && (row = PyIter_Next(iterator)) != NULL; Py_DECREF(row)) {
        Py_ssize_t count = PyTuple_Size(row);
        is_added = count >= 0;
        for (Py_ssize_t i = 0; is_added && i < count; i++)
            is_added = add_text(out, PyTuple_GetItem(row, i), may_be_none && i > 0);
    }
    Py_XDECREF(iterator);
    return !PyErr_Occurred();
}

static PyObject *finish(struct encoder *out) {
    PyObject *packed = PyErr_Occurred() ? NULL
                       : out->failed    ? PyErr_NoMemory()
                                        : bytes_of(encoder_slice(out));
    encoder_fini(out);
    return packed;
}

static PyObject *pack_texts(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct encoder out = {0};
    PyObject *rows;
    int may_be_none = false;
    if (PyArg_ParseTuple(arguments, "O|p", &rows, &may_be_none))
        add_rows(&out, rows, may_be_none);
    return finish(&out);
}

static bool add_item(struct encoder *out, PyObject *item) {
    PyObject *content = item;
    PyObject *attributes = Py_None;
    struct record record = {0};
    size_t start = out->size;
    if (!PyBytes_CheckExact(item) && PyTuple_Check(item) &&
        !PyArg_ParseTuple(item, "OO;an item is content, or content and attributes", &content, &attributes))
        return false;
    encode_raw(out, &record, sizeof record);
    PyObject *rows = attributes != Py_None ? PyMapping_Items(attributes) : NULL;
    bool is_added = attributes == Py_None || add_rows(out, rows, false);
    Py_XDECREF(rows);
    Py_buffer view;
    if (!is_added || PyObject_GetBuffer(content, &view, PyBUF_SIMPLE) < 0)
        return false;
    size_t attribute_bytes = out->size - start - sizeof record;
    bool fits = out->failed || MAX(attribute_bytes, (size_t)view.len) < ALIKE;
    record = (struct record){(uint32_t)attribute_bytes, (uint32_t)view.len, .size = (uint64_t)view.len};
    encode_raw(out, view.buf, fits ? record.size : 0);
    PyBuffer_Release(&view);
    if (!fits)
        PyErr_SetString(PyExc_ValueError, "an item must be under 2 GiB; give a larger one to put()");
    if (!out->failed)
        memcpy(out->data + start, &record, sizeof record);
    return fits && !out->failed;
}

/* Packs some of the tuple's items from `start` on, and gives those bytes and where they end. */
static PyObject *pack_items(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct encoder out = {0};
    PyObject *items;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O!n", &PyTuple_Type, &items, &index))
        return NULL;
    for (Py_ssize_t count = PyTuple_Size(items); index >= 0 && index < count && out.size < PACKED_BYTES_MAX;
         index++)
        if (!add_item(&out, PyTuple_GetItem(items, index)))
            break;
    PyObject *packed = finish(&out);
    return packed != NULL ? Py_BuildValue("Nn", packed, index) : NULL;
}

/* ---- Unpacking ---- */

/* Takes over the item, which may be NULL. After a failure the list is gone. */
static PyObject *append(PyObject *list, PyObject *item) {
    if (item == NULL || PyList_Append(list, item) < 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static struct decoder decoder_of_bytes(PyObject *bytes) {
    return decoder_of((struct flowring_slice){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)});
}

static PyObject *unpack_texts(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *packed;
    if (!PyArg_ParseTuple(arguments, "S", &packed))
        return NULL;
    PyObject *texts = PyList_New(0);
    for (struct decoder from = decoder_of_bytes(packed); texts != NULL && from.left > 0;) {
        struct flowring_slice text = unpack_text(&from);
        texts = append(texts, PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, ESCAPING));
    }
    return texts;
}

/* Gives None if any is too large to be in the list. */
static PyObject *unpack_contents(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *packed;
    struct listed listed = {0};
    if (!PyArg_ParseTuple(arguments, "S", &packed))
        return NULL;
    PyObject *contents = PyList_New(0);
    for (struct decoder from = decoder_of_bytes(packed); contents != NULL && unpack_listed(&from, &listed);) {
        if (listed.content.size < listed.record.size) {
            Py_DECREF(contents);
            Py_RETURN_NONE;
        }
        contents = append(contents, bytes_of(listed.content));
    }
    return contents;
}

/* The fields of a flowfile, which the class in flowfile.py adds its methods to. */
struct fields {
    PyObject base;
    PyObject *content;
    PyObject *attributes;
    PyObject *holder;
    struct record record;
};

static PyObject *fields_type;

static void fields_free(PyObject *object) {
    struct fields *fields = (struct fields *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(fields->content);
    Py_XDECREF(fields->attributes);
    Py_XDECREF(fields->holder);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static PyObject *flowfile_of(PyTypeObject *type, PyObject *holder, const struct listed *listed) {
    struct fields *fields = (struct fields *)PyType_GenericAlloc(type, 0);
    if (fields == NULL)
        return NULL;
    if (PyObject_GC_IsTracked(
            &fields->base)) /* It shows the collector no references, so that would only cost. */
        PyObject_GC_UnTrack(fields);
    fields->record = listed->record;
    fields->holder = Py_NewRef(holder);
    if ((fields->content = bytes_of(listed->content)) != NULL &&
        (fields->attributes = bytes_of(listed->attributes)) != NULL)
        return &fields->base;
    Py_DECREF(&fields->base);
    return NULL;
}

static PyObject *unpack_flowfiles(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyTypeObject *type;
    PyObject *holder, *packed;
    struct listed listed = {0};
    if (!PyArg_ParseTuple(arguments, "O!OS", &PyType_Type, &type, &holder, &packed))
        return NULL;
    if (!PyType_IsSubtype(type, (PyTypeObject *)fields_type))
        return PyErr_Format(PyExc_TypeError, "%R is no class of flowfiles", type);
    PyObject *flowfiles = PyList_New(0);
    for (struct decoder from = decoder_of_bytes(packed); flowfiles != NULL && unpack_listed(&from, &listed);)
        flowfiles = append(flowfiles, flowfile_of(type, holder, &listed));
    return flowfiles;
}

/* ---- The module ---- */

static PyMemberDef FIELDS[] = {
    {"_content", T_OBJECT_EX, offsetof(struct fields, content), 0, NULL},
    {"_attributes", T_OBJECT_EX, offsetof(struct fields, attributes), 0, NULL},
    {"_holder", T_OBJECT_EX, offsetof(struct fields, holder), 0, NULL},
    {"_serial", T_ULONGLONG, offsetof(struct fields, record.serial), 0, NULL},
    {"_marks", T_UINT, offsetof(struct fields, record.marks), READONLY, NULL},
    {"_id_high", T_ULONGLONG, offsetof(struct fields, record.id_high), READONLY, NULL},
    {"_id_low", T_ULONGLONG, offsetof(struct fields, record.id_low), READONLY, NULL},
    {"size", T_ULONGLONG, offsetof(struct fields, record.size), READONLY, "The length of its content."},
    {"delivery_count", T_UINT, offsetof(struct fields, record.delivery_count), READONLY,
     "1 at first, and one more after each nack or rollback. A restart or a move to another node resets it."},
    {.name = NULL},
};

static PyType_Slot SLOTS[] = {{Py_tp_dealloc, (void *)fields_free}, {Py_tp_members, FIELDS}, {0, NULL}};

static PyType_Spec SPEC = {"flowring._native.Fields", sizeof(struct fields), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           SLOTS};

static PyMethodDef FUNCTIONS[] = {
    {"find", find, METH_O, NULL},
    {"call", call, METH_VARARGS, NULL},
    {"set_provider_hook", set_provider_hook, METH_O, NULL},
    {"pack_texts", pack_texts, METH_VARARGS, NULL},
    {"pack_items", pack_items, METH_VARARGS, NULL},
    {"unpack_texts", unpack_texts, METH_VARARGS, NULL},
    {"unpack_contents", unpack_contents, METH_VARARGS, NULL},
    {"unpack_flowfiles", unpack_flowfiles, METH_VARARGS, NULL},
    {.ml_name = NULL},
};

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "flowring._native", .m_size = -1,
                             .m_methods = FUNCTIONS};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&MODULE);
    if (module != NULL && ((fields_type = PyType_FromSpec(&SPEC)) == NULL ||
                           PyModule_AddObjectRef(module, "Fields", fields_type) < 0 ||
                           PyModule_AddStringConstant(module, "VERSION", flowring_version()) < 0))
        Py_CLEAR(module);
    return module;
}
