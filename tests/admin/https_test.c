#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/support/zookeeper.h"

#define PASSWORD "correct horse"

static void shell(const char *script) {
    struct process process;

    process_start(&process, ARGV("sh", "-ec", script), &(struct process_options){.directory = scratch_dir()});
    finish(&process, 0);
}

/* A root, an intermediate and a node, so that a client can verify only a whole chain. */
static void make_certificates(void) {
    home_isolate();
    file_write_text(scratch_path("password"), PASSWORD "\n");
    shell("new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
          "  -subj /CN=$name -keyout $name.key -out $name.pem \"$@\"; };"
          "new root; new middle -CA root.pem -CAkey root.key;"
          "new node -CA middle.pem -CAkey middle.key -addext subjectAltName=IP:127.0.0.1;"
          "cat node.pem middle.pem >chain.pem;"
          "openssl pkcs12 -export -in chain.pem -inkey node.key -passout file:password -out node.p12");
}

TestSuite(https, .init = make_certificates, .fini = cluster_free);

static void start_verified(struct member *member, const char *id, const char *const *options) {
    member_start(member, id, options);
    member->url = scratch_text("https://127.0.0.1:%u", member->web_port);
    expect_text(member_log(member), member->url);
    const char *status = command(member, 0, ARGV("status", "--json", "--truststore", "root.pem")).out;
    expect_field(status, "node", id);
    cr_expect(strstr(status, PASSWORD) == NULL && strstr(member_log(member), PASSWORD) == NULL);
}

static const char *refusal_of(const char *const *options) {
    struct member refused;

    member_launch(&refused, "refused", options);
    cr_assert_neq(process_wait(&refused.process), 0);
    const char *log = scratch_text("%s", member_log(&refused));
    member_free(&refused);
    cr_expect_null(strstr(log, PASSWORD));
    return log;
}

Test(https, is_served_from_pem_and_the_commands_verify_it) {
    start_verified(&a, "a", ARGV("--certificate", "chain.pem", "--private-key", "node.key"));
    EVENTUALLY(member_command(&a, ARGV("flow", "apply", flow_file(IDLE_FLOW), "--truststore", "root.pem")) ==
               0);

    expect_text(command(&a, 1, ARGV("status")).err, "give --truststore");
    struct member misnamed = {.url = scratch_text("https://localhost:%u", a.web_port)};
    expect_text(command(&misnamed, 1, ARGV("status", "--truststore", "root.pem")).err,
                "host name 'localhost'");
    struct member plain = {.url = scratch_text("http://127.0.0.1:%u", a.web_port)};
    expect_text(command(&plain, 1, ARGV("status")).err, "use https://");
    expect_text(command(&a, 1, ARGV("status", "--truststore", "node.key")).err, "holds no certificate");

    member_start(&b, "b", NULL);
    b.url = scratch_text("https://127.0.0.1:%u", b.web_port);
    expect_text(command(&b, 1, ARGV("status")).err, "use http://");
}

/* The answer to a client that has the certificate of that name, and trusts that root. */
static const char *post_as(const char *sender, const char *root, unsigned port) {
    static const char script[] =
        "printf 'POST /contentListener HTTP/1.0\\r\\nContent-Length: 1\\r\\n\\r\\nx' | openssl s_client "
        "-quiet"
        " -connect 127.0.0.1:$2 -verify_return_error -CAfile $1 -cert $0.pem -key $0.key";
    struct process client;

    process_run(&client, ARGV("sh", "-c", script, sender, root, scratch_text("%u", port)),
                &(struct process_options){.directory = scratch_dir()});
    const char *answer = scratch_text("%s", client.out);
    process_free(&client);
    return answer;
}

Test(https, renewed_certificates_are_taken_up_by_every_port_but_half_a_pair_is_not) {
    unsigned input_port = port_reserve(), raw_port = port_reserve();
    const char *flow = scratch_text(
        "queues: {q: {}, arrived: {}}\nprocessors:\n- {name: in, type: listen-http, port: %u, to: q}\n"
        "- {name: site, type: site-to-site-in, to: arrived}\n",
        input_port);

    shell("new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
          "  -subj /CN=$name -keyout $name.key -out $name.pem \"$@\"; };"
          "new old-sender -CA root.pem -CAkey root.key; new new-root;"
          "new renewed -CA new-root.pem -CAkey new-root.key -addext subjectAltName=IP:127.0.0.1; cp root.pem "
          "trust.pem");
    start_verified(&a, "a",
                   ARGV("--certificate", "chain.pem", "--private-key", "node.key", "--truststore",
                        "trust.pem", "--remote-input-port", scratch_text("%u", raw_port), "--flow",
                        flow_file(flow)));
    EVENTUALLY(strstr(post_as("old-sender", "root.pem", input_port), " 200 OK") != NULL);
    member_await_log(&a, "RAW Site-to-Site is on port");

    shell("cp renewed.pem next.pem; mv next.pem chain.pem");
    member_await_log(&a, "keeps the certificates that it had: the key in node.key is not that of");
    command(&a, 0, ARGV("status", "--truststore", "root.pem"));

    shell("cp new-root.pem next.pem; mv next.pem trust.pem; cp renewed.key next.key; mv next.key node.key");
    member_await_log(&a, "the certificates have changed");
    command(&a, 0, ARGV("status", "--truststore", "new-root.pem"));
    expect_text(post_as("renewed", "new-root.pem", input_port), " 200 OK");
    expect_text(post_as("old-sender", "new-root.pem", input_port), " 403 ");

    /* The node sends to itself, through the web port and then RAW. */
    flow_file(scratch_text(
        "%s- {name: out, type: site-to-site-out, from: q, url: '%s/nifi', port-name: site}\n", flow, a.url));
    command(&a, 0, ARGV("flow", "apply", "flow.yaml", "--truststore", "new-root.pem"));
    EVENTUALLY(strstr(command(&a, 0, ARGV("queues", "list", "arrived", "--truststore", "new-root.pem")).out,
                      "queued") != NULL);
    member_stop(&a);
}

Test(https, is_served_from_pkcs12_old_and_new_and_from_an_encrypted_key) {
    shell("openssl pkcs12 -export -legacy -in chain.pem -inkey node.key -passout file:password -out old.p12;"
          "openssl pkcs12 -export -nokeys -in root.pem -passout file:password -out trust.p12;"
          "openssl pkey -in node.key -aes128 -passout file:password | cat - chain.pem >both.pem");
    start_verified(&a, "a", ARGV("--keystore", "node.p12", "--keystore-password-file", "password"));
    start_verified(&b, "b", ARGV("--keystore", "old.p12", "--keystore-password-file", "password"));
    start_verified(&c, "c", ARGV("--certificate", "both.pem", "--keystore-password-file", "password"));
    command(&a, 0, ARGV("status", "--truststore", "trust.p12", "--truststore-password-file", "password"));
    expect_text(command(&a, 1, ARGV("status", "--truststore", "trust.p12")).err,
                "--truststore-password-file");
}

Test(https, is_served_with_a_key_that_lacks_its_public_point_as_java_writes_it) {
    shell("openssl ec -in node.key -no_public -out bare.key;"
          "openssl pkcs12 -export -in chain.pem -inkey bare.key -passout file:password -out bare.p12");
    start_verified(&a, "a", ARGV("--keystore", "bare.p12", "--keystore-password-file", "password"));
    start_verified(&b, "b", ARGV("--certificate", "chain.pem", "--private-key", "bare.key"));
}

Test(https, is_served_from_the_settings_of_nifi) {
    file_write_text(scratch_path("conf/nifi.properties"),
                    "nifi.web.https.port=8443\nnifi.security.keystore=./node.p12\n"
                    "nifi.security.keystoreType=PKCS12\nnifi.security.keystorePasswd=" PASSWORD "\n");
    start_verified(&a, "a", ARGV("--conf", "conf"));

    file_write_text(
        scratch_path("conf/nifi.properties"),
        "nifi.web.https.port=8443\nnifi.security.keystoreType=PEM\n"
        "nifi.security.keystore.certificate=chain.pem\nnifi.security.keystore.privateKey=node.key\n");
    start_verified(&b, "b", ARGV("--conf", "conf"));
}

Test(https, a_password_is_read_as_nifi_reads_it_or_else_as_a_tutorial_means_it) {
    static const char *const cases[][2] = {
        /* As the store has it, and as it is typed. */
        {"//8Ab+/cd==", "//8Ab+/cd=="}, {"a #b // c", " a #b // c\t"},
        {"\"quoted\"", "\"quoted\""},   {"# x", "# x"},
        {"plain", "'plain' // remark"},
    };

    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        file_write_text(scratch_path("password"), cases[index][0]);
        shell("openssl pkcs12 -export -in chain.pem -inkey node.key -passout file:password -out node.p12");
        file_write_text(scratch_path("conf/nifi.properties"),
                        scratch_text("nifi.web.https.port=8443\nnifi.security.keystore=node.p12\n"
                                     "nifi.security.keystorePasswd=%s\n",
                                     cases[index][1]));
        struct member member;
        start_verified(&member, "a", ARGV("--conf", "conf"));
        member_stop(&member);
        member_free(&member);
    }
}

Test(https, a_command_finds_the_node_and_its_trust_store_in_the_settings_of_nifi) {
    shell("openssl pkcs12 -export -nokeys -in root.pem -passout pass:other -out trust.p12");
    start_verified(&a, "a", ARGV("--keystore", "node.p12", "--keystore-password-file", "password"));
    const char *settings =
        scratch_text("nifi.web.https.port=%u\nnifi.security.keystore=node.p12\n", a.web_port);
    file_write_text(scratch_path("conf/flowring.properties"), "secret-file=../secret\n");
    file_write_text(scratch_path("conf/nifi.properties"), settings);
    expect_text(run(1, ARGV("status", "--conf", "conf")).err, "cannot verify");
    expect_text(run(1, ARGV("doctor", "--conf", "conf")).out, "password for ./node.p12 is missing");

    for (const char *const *trust =
             ARGV("nifi.security.truststore=trust.p12\nnifi.security.truststorePasswd=other\n",
                  "nifi.security.truststoreType=PEM\nnifi.security.truststore.certificate=root.pem\n");
         *trust != NULL; trust++) {
        file_write_text(scratch_path("conf/nifi.properties"), scratch_text("%s%s", settings, *trust));
        expect_field(run(0, ARGV("status", "--json", "--conf", "conf")).out, "node", "a");
    }
}

Test(https, a_store_that_cannot_be_used_is_refused_with_the_remedy) {
    file_write(scratch_path("java.p12"), "\xfe\xed\xfe\xed\0\0\0\2\0\0\0\0", 12);
    file_write(scratch_path("store.bcfks"), "\x30\x04\x30\x00\x30\x00", 6);
    file_write_text(scratch_path("wrong"), PASSWORD "s\n");
    shell("head -c 300 node.pem >cut.pem");

    expect_text(refusal_of(ARGV("--keystore", "java.p12")),
                "keytool -importkeystore -srckeystore 'java.p12' -srcstoretype JKS");
    expect_text(refusal_of(ARGV("--keystore", "store.bcfks")), "-srcstoretype BCFKS");
    expect_text(refusal_of(ARGV("--keystore", "node.p12")), "password for node.p12 is missing");
    expect_text(refusal_of(ARGV("--keystore", "node.p12", "--keystore-password-file", "wrong")), "is wrong");
    expect_text(refusal_of(ARGV("--certificate", "chain.pem")), "holds no private key");
    expect_text(refusal_of(ARGV("--certificate", "cut.pem")), "damaged");
    expect_text(refusal_of(ARGV("--certificate", "chain.pem", "--private-key", "root.key")),
                "is not that of");
    expect_text(refusal_of(ARGV("--web-tls", "on")), "needs a certificate");
}

Test(https, the_token_crosses_a_network_in_clear_text_only_when_that_is_asked_for) {
    expect_text(run(2, ARGV("node", "--print-config", "--web-host", "0.0.0.0")).err, "--web-tls off");
    expect_text(run(0, ARGV("node", "--print-config", "--web-host", "0.0.0.0", "--web-tls", "off")).err,
                "clear text");

    /* libcurl takes this name to loopback by itself, but to the command it is another machine. */
    cluster_start(1, PATIENT);
    cr_assert_eq(setenv("no_proxy", "*", true), 0);
    struct member afar = {.url = scratch_text("http://node.localhost:%u", a.web_port)};
    expect_text(command(&afar, 1, ARGV("status")).err, "--clear-text");
    command(&afar, 0, ARGV("status", "--clear-text"));
}
