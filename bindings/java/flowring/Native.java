package flowring;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;

/** The shared object that the jar carries. */
final class Native {
    static final int STATUS = 0;
    static final int RESULT = 1;

    /** Those of the nodes that are open, by the number that the bridge knows each by. */
    static final Map<Long, Provider> PROVIDERS = new ConcurrentHashMap<>();

    static {
        try (InputStream packed = Native.class.getResourceAsStream("libflowring-jni.so")) {
            Path directory = Files.createTempDirectory("flowring");
            Path file = directory.resolve("libflowring-jni.so");
            try {
                Files.copy(Objects.requireNonNull(packed, "the jar lacks libflowring-jni.so"), file);
                System.load(file.toAbsolutePath().toString());
            } finally {
                Files.deleteIfExists(file);
                Files.delete(directory);
            }
        } catch (IOException e) {
            throw new UncheckedIOException("cannot unpack flowring; give java.io.tmpdir a directory with room", e);
        }
    }

    private Native() {}

    static native int find(byte[] name);

    /** Returns what came out, or the message of any other status. Either may be null for nothing. */
    static native byte[] call(int operation, long handle, long other, long number, byte[] text, ByteBuffer buffer,
        byte[] array, int timeoutMs, long[] numbers);

    /** A thread of the node calls this, and it answers as that does. */
    static byte[] askProvider(long number, byte[] key, byte[] value, long epoch, long version, long[] numbers) {
        try {
            Provider provider = PROVIDERS.get(number);
            if (value != null) {
                numbers[RESULT] = provider.writeState(Texts.decode(key), value, epoch, version);
                return new byte[0];
            }
            Provider.Stored stored = provider.readState(Texts.decode(key));
            numbers[RESULT] = stored.version();
            return Objects.requireNonNull(stored.value(), "a value is empty, not null");
        } catch (Exception e) {
            numbers[STATUS] = (e instanceof NotPrimaryException ? Reason.NOT_PRIMARY : Reason.SYSTEM).status;
            return Texts.encode(e.toString());
        }
    }
}
