#include "node/program/admin/identity.h"

#include "node/program/base/files.h"
#include "node/program/nifi/properties.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>

/* What the files have yielded so far. */
struct contents {
    STACK_OF(X509) * certificates;
    EVP_PKEY *key;
    bool wants_key;
    char *password;
    struct failure *failure;
};

static void wipe_and_free(char *bytes, size_t size) {
    if (bytes != NULL)
        explicit_bzero(bytes, size);
    free(bytes);
}

static bool fail_for_memory(struct contents *contents) {
    return fail(contents->failure, "cannot read certificates: out of memory");
}

/* ---- Formats ---- */

static bool fail_for_password(struct contents *contents, const char *path) {
    return fail(contents->failure, "the password for %s is %s; give the right one with %s", path,
                contents->password[0] != '\0' ? "wrong" : "missing",
                contents->wants_key ? "--keystore-password-file or nifi.security.keystorePasswd"
                                    : "--truststore-password-file or nifi.security.truststorePasswd");
}

/* Quotes or a remark are part of a password, as in NiFi, unless the store shows otherwise. */
static char *tidy_password(struct contents *contents) {
    size_t size = strlen(contents->password);
    const char *tidy = value_tidy(contents->password);
    size_t tidy_size = strlen(tidy);

    memmove(contents->password, tidy, tidy_size);
    explicit_bzero(contents->password + tidy_size, size - tidy_size);
    return contents->password;
}

static bool fail_for_format(struct contents *contents, const char *path, const char *bytes, size_t size) {
    const char *type = size >= 4 && memcmp(bytes, "\xfe\xed\xfe\xed", 4) == 0   ? "JKS"
                       : size >= 4 && memcmp(bytes, "\xce\xce\xce\xce", 4) == 0 ? "JCEKS"
                                                                                : NULL;
    const char *word = strchr(path, '\'') == NULL ? path : "FILE"; /* It is to be pasted into a shell. */

    if (type != NULL)
        return fail(
            contents->failure,
            "%s is a %s store, and flowring reads PKCS12 and PEM; convert it with: keytool -importkeystore "
            "-srckeystore '%s' -srcstoretype %s -destkeystore converted.p12 -deststoretype PKCS12",
            path, type, word, type);
    return fail(
        contents->failure,
        "%s is neither PKCS12 nor PEM; if it is a BCFKS store, convert it with: keytool -importkeystore "
        "-srckeystore '%s' -srcstoretype BCFKS -destkeystore converted.p12 -deststoretype PKCS12 "
        "-providerclass org.bouncycastle.jce.provider.BouncyCastleProvider -providerpath BCPROV_JAR",
        path, word);
}

static bool read_pkcs12(struct contents *contents, const char *path, PKCS12 *store) {
    /* Java 8 and OpenSSL 1 encrypt certificates with RC2, which only this provider has. */
    OSSL_PROVIDER *legacy = OSSL_PROVIDER_try_load(NULL, "legacy", true);
    STACK_OF(X509) *others = contents->certificates;
    X509 *own = NULL;
    EVP_PKEY *key = NULL;

    if (PKCS12_mac_present(store) && PKCS12_verify_mac(store, contents->password, -1) != 1)
        tidy_password(contents);
    bool is_read = PKCS12_parse(store, contents->password, &key, &own, &others) == 1;
    EVP_PKEY_free(contents->key);
    contents->key = key;
    if (!is_read && ERR_GET_REASON(ERR_peek_last_error()) == PKCS12_R_MAC_VERIFY_FAILURE)
        fail_for_password(contents, path);
    else if (!is_read)
        fail(contents->failure,
             "cannot decrypt %s; export it again, with one password for the store and its key", path);
    if (legacy != NULL)
        OSSL_PROVIDER_unload(legacy);
    if (own != NULL && sk_X509_unshift(contents->certificates, own) == 0) {
        X509_free(own);
        return fail_for_memory(contents);
    }
    return is_read;
}

/* Begun at another block, OpenSSL would fall back on its older kind of key, which takes no parameters. */
static EVP_PKEY *read_pem_key(const char *text, char *password) {
    const char *line = strstr(text, "PRIVATE KEY-----");

    while (line > text && line[-1] != '\n')
        line--;
    BIO *input = BIO_new_mem_buf(line, -1);
    EVP_PKEY *key = input != NULL ? PEM_read_bio_PrivateKey(input, NULL, NULL, password) : NULL;
    BIO_free(input);
    return key;
}

static bool read_pem(struct contents *contents, const char *path, const char *text, BIO *input) {
    for (X509 *certificate;
         (certificate = PEM_read_bio_X509_AUX(input, NULL, NULL, contents->password)) != NULL;) {
        if (sk_X509_push(contents->certificates, certificate) == 0) {
            X509_free(certificate);
            return fail_for_memory(contents);
        }
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return fail(contents->failure, "%s is damaged; copy it again", path);
    if (!contents->wants_key || strstr(text, "PRIVATE KEY-----") == NULL)
        return true;
    EVP_PKEY_free(contents->key);
    if ((contents->key = read_pem_key(text, contents->password)) == NULL)
        contents->key = read_pem_key(text, tidy_password(contents));
    if (contents->key == NULL && strstr(text, "ENCRYPTED") != NULL)
        return fail_for_password(contents, path);
    return contents->key != NULL ||
           fail(contents->failure, "cannot read the key in %s; give one in PKCS8", path);
}

static bool read_file(struct contents *contents, const char *path) {
    size_t size = 0;
    char *bytes = text_file_read(path, &size, contents->failure);
    if (bytes == NULL)
        return false;

    BIO *input = BIO_new_mem_buf(bytes, (int)size);
    PKCS12 *store = d2i_PKCS12(NULL, &(const unsigned char *){(unsigned char *)bytes}, (long)size);
    bool is_read = input == NULL                          ? fail_for_memory(contents)
                   : store != NULL                        ? read_pkcs12(contents, path, store)
                   : strstr(bytes, "-----BEGIN ") != NULL ? read_pem(contents, path, bytes, input)
                                                          : fail_for_format(contents, path, bytes, size);
    PKCS12_free(store);
    BIO_free(input);
    wipe_and_free(bytes, size);
    ERR_clear_error();
    return is_read;
}

/* ---- Contents ---- */

static bool contents_read(struct contents *contents, const struct store_file *store) {
    size_t size;

    contents->password = store->password_path != NULL
                             ? text_file_read(store->password_path, &size, contents->failure)
                             : strdup(store->password != NULL ? store->password : "");
    if (contents->password == NULL || (contents->certificates = sk_X509_new_null()) == NULL)
        return fail_for_memory(contents);
    contents->password[strcspn(contents->password, "\r\n")] = '\0';
    return read_file(contents, store->path) &&
           (sk_X509_num(contents->certificates) > 0 ||
            fail(contents->failure, "%s holds no certificate; check that it is the right file", store->path));
}

static void contents_free(struct contents *contents) {
    sk_X509_pop_free(contents->certificates, X509_free);
    EVP_PKEY_free(contents->key);
    wipe_and_free(contents->password, contents->password != NULL ? strlen(contents->password) : 0);
}

/* Either the key or the certificates. */
static char *contents_to_pem(struct contents *contents, bool of_key) {
    BIO *output = BIO_new(BIO_s_secmem());
    bool is_written = output != NULL && (!of_key || PEM_write_bio_PrivateKey(output, contents->key, NULL,
                                                                             NULL, 0, NULL, NULL) == 1);
    char *bytes = NULL;

    for (int index = 0; is_written && !of_key && index < sk_X509_num(contents->certificates); index++)
        is_written = PEM_write_bio_X509(output, sk_X509_value(contents->certificates, index)) == 1;
    long size = is_written ? BIO_get_mem_data(output, &bytes) : 0;
    char *text = bytes != NULL ? strndup(bytes, (size_t)size) : NULL;
    BIO_free(output);
    if (text == NULL)
        fail_for_memory(contents);
    return text;
}

static bool check_key(struct contents *contents, const struct identity_files *files) {
    const char *key_path = files->key_path != NULL ? files->key_path : files->store.path;

    if (contents->key == NULL)
        return fail(contents->failure, "%s holds no private key; give --private-key the file that does",
                    key_path);
    /* Java leaves the public point out of an EC key, and GnuTLS cannot use one that is written without it. */
    if (EVP_PKEY_is_a(contents->key, "EC") &&
        EVP_PKEY_set_int_param(contents->key, OSSL_PKEY_PARAM_EC_INCLUDE_PUBLIC, 1) != 1)
        return fail(contents->failure, "cannot complete the EC key in %s; give an RSA one", key_path);
    return X509_check_private_key(sk_X509_value(contents->certificates, 0), contents->key) == 1 ||
           fail(contents->failure,
                "the key in %s is not that of the first certificate in %s; give the pair that belongs "
                "together, with the node's own certificate first",
                key_path, files->store.path);
}

bool tls_identity_load(struct tls_identity *identity, const struct identity_files *files,
                       struct failure *failure) {
    struct contents contents = {.wants_key = true, .failure = failure};
    bool has_key_file = files->key_path != NULL && strcmp(files->key_path, files->store.path) != 0;
    bool is_loaded =
        contents_read(&contents, &files->store) && (!has_key_file || read_file(&contents, files->key_path)) &&
        check_key(&contents, files) && (identity->chain = contents_to_pem(&contents, false)) != NULL &&
        (identity->key = contents_to_pem(&contents, true)) != NULL;

    contents_free(&contents);
    return is_loaded;
}

char *authorities_load(const struct store_file *store, struct failure *failure) {
    struct contents contents = {.failure = failure};
    char *pem = contents_read(&contents, store) ? contents_to_pem(&contents, false) : NULL;

    contents_free(&contents);
    return pem;
}
