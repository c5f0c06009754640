/* What flowring.Native calls: the bridge's one call. */
#include "bindings/bridge/bridge.h"

#include <jni.h>
#include <stdlib.h>

enum { STATUS, RESULT, NUMBER_COUNT }; /* Of the array that answers come in. */

static JavaVM *machine;
static jclass native_class;
static jmethodID ask_method;

/* NULL with an exception pending. */
static jbyteArray array_of(JNIEnv *env, struct flowring_slice bytes) {
    jbyteArray array = (*env)->NewByteArray(env, (jsize)bytes.size);
    if (array != NULL && bytes.size > 0)
        (*env)->SetByteArrayRegion(env, array, 0, (jsize)bytes.size, bytes.data);
    return array;
}

/*
 * A copy, since the collector may move an array, and must not wait for a call. Returns false after a failure.
 */
static bool copy_array(JNIEnv *env, jbyteArray array, struct encoder *copy) {
    jsize size = array != NULL ? (*env)->GetArrayLength(env, array) : 0;
    uint8_t *at = array != NULL ? encoder_extend(copy, (size_t)size) : NULL;
    if (at != NULL)
        (*env)->GetByteArrayRegion(env, array, 0, size, (jbyte *)at);
    return !copy->failed && !(*env)->ExceptionCheck(env);
}

static jint find(JNIEnv *env, jclass class, jbyteArray name) {
    struct encoder text = {0};
    (void)class;
    bool is_copied = copy_array(env, name, &text);
    encode_raw(&text, "", 1);
    int operation = is_copied && !text.failed ? bridge_find(encoder_text(&text)) : -1;
    encoder_fini(&text);
    return operation;
}

/* The data lies in the direct buffer, or else in the array, or there is none. */
static jbyteArray call(JNIEnv *env, jclass class, jint operation, jlong handle, jlong other, jlong number,
                       jbyteArray text, jobject buffer, jbyteArray array, jint timeout_ms,
                       jlongArray numbers) {
    struct encoder text_copy = {0};
    struct encoder data_copy = {0};
    struct call made = {(uint64_t)handle, (uint64_t)other, number, .timeout_ms = timeout_ms};
    enum flowring_status status;
    (void)class;
    if (!copy_array(env, text, &text_copy) || !copy_array(env, array, &data_copy)) {
        status = FAIL_NO_MEMORY(&made.error);
    } else {
        made.text = (struct flowring_slice){text_copy.data, text_copy.size};
        made.data = buffer != NULL
                        ? (struct flowring_slice){(*env)->GetDirectBufferAddress(env, buffer),
                                                  (size_t)(*env)->GetDirectBufferCapacity(env, buffer)}
                        : (struct flowring_slice){data_copy.data, data_copy.size};
        status = bridge_call(operation, &made);
    }

    jbyteArray out = NULL;
    if (!(*env)->ExceptionCheck(env)) {
        (*env)->SetLongArrayRegion(env, numbers, 0, NUMBER_COUNT, (jlong[]){status, (jlong)made.result});
        if (status != FLOWRING_OK || made.out.size > 0)
            out = array_of(env, status == FLOWRING_OK ? encoder_slice(&made.out)
                                                      : flowring_text(made.error.message));
    }
    encoder_fini(&made.out);
    encoder_fini(&text_copy);
    encoder_fini(&data_copy);
    return out;
}

static enum flowring_status ask(JNIEnv *env, struct call *call) {
    jlong answer[NUMBER_COUNT];
    jlongArray numbers = (*env)->NewLongArray(env, NUMBER_COUNT);
    jbyteArray key = numbers != NULL ? array_of(env, call->text) : NULL;
    jbyteArray value = key != NULL && call->data.data != NULL ? array_of(env, call->data) : NULL;
    jbyteArray out =
        (*env)->ExceptionCheck(env)
            ? NULL
            : (*env)->CallStaticObjectMethod(env, native_class, ask_method, (jlong)call->handle, key, value,
                                             (jlong)call->other, (jlong)call->result, numbers);
    if ((*env)->ExceptionCheck(env) || !copy_array(env, out, &call->out)) {
        (*env)->ExceptionDescribe(env);
        return FAIL(&call->error, FLOWRING_SYSTEM, "the provider has failed with an error");
    }
    (*env)->GetLongArrayRegion(env, numbers, 0, NUMBER_COUNT, answer);
    call->result = (uint64_t)answer[RESULT];
    if (answer[STATUS] != FLOWRING_OK)
        error_write(&call->error, "%.*s", (int)call->out.size, encoder_text(&call->out));
    return (enum flowring_status)answer[STATUS];
}

/* The thread is the node's, and must not end while it is attached. */
enum flowring_status bridge_ask_provider(struct call *call) {
    JNIEnv *env;
    JavaVMAttachArgs arguments = {JNI_VERSION_10, (char[]){"flowring-state"}, NULL};
    if ((*machine)->AttachCurrentThreadAsDaemon(machine, (void **)&env, &arguments) != JNI_OK)
        return FAIL(&call->error, FLOWRING_SYSTEM, "the virtual machine takes no more threads");
    enum flowring_status status = ask(env, call);
    (void)(*machine)->DetachCurrentThread(machine); /* It fails only beneath a Java method. */
    return status;
}

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, void *reserved) {
    static const JNINativeMethod methods[] = {
        {"find", "([B)I", (void *)find},
        {"call", "(IJJJ[BLjava/nio/ByteBuffer;[BI[J)[B", (void *)call},
    };
    JNIEnv *env;
    jclass class;
    (void)reserved;
    machine = vm;
    if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_10) != JNI_OK ||
        (class = (*env)->FindClass(env, "flowring/Native")) == NULL ||
        (ask_method = (*env)->GetStaticMethodID(env, class, "askProvider", "(J[B[BJJ[J)[B")) == NULL ||
        (*env)->RegisterNatives(env, class, methods, COUNT_OF(methods)) != JNI_OK ||
        (native_class = (*env)->NewGlobalRef(env, class)) == NULL)
        return JNI_ERR;
    return JNI_VERSION_10;
}
