package flowring;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;

/** Lists of texts, as bindings/bridge/packing.h has them. */
final class Texts {
    private static final int NO_TEXT = -1;

    private Texts() {}

    static byte[] encode(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static String decode(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }

    static byte[] pack(List<String> texts) {
        byte[][] encoded = new byte[texts.size()][];
        int size = 0;
        for (int i = 0; i < encoded.length; i++) {
            encoded[i] = texts.get(i) != null ? encode(texts.get(i)) : new byte[0];
            size = Math.addExact(size, Integer.BYTES + encoded[i].length);
        }
        ByteBuffer packed = ByteBuffer.allocate(size).order(ByteOrder.nativeOrder());
        for (int i = 0; i < encoded.length; i++) {
            packed.putInt(texts.get(i) != null ? encoded[i].length : NO_TEXT).put(encoded[i]);
        }
        return packed.array();
    }

    static byte[] pack(Map<String, ?> pairs, boolean mayBeNull) {
        List<String> texts = new ArrayList<>(2 * pairs.size());
        pairs.forEach((name, value) -> {
            texts.add(Objects.requireNonNull(name));
            texts.add(value == null && mayBeNull ? null : Objects.requireNonNull(value, name).toString());
        });
        return pack(texts);
    }

    static Map<String, String> unpack(byte[] bytes) {
        ByteBuffer packed = ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
        Map<String, String> pairs = new LinkedHashMap<>();
        while (packed.hasRemaining()) {
            pairs.put(next(packed), next(packed));
        }
        return pairs;
    }

    private static String next(ByteBuffer packed) {
        int size = packed.getInt();
        packed.position(packed.position() + size);
        return new String(packed.array(), packed.position() - size, size, StandardCharsets.UTF_8);
    }

    /** The fields of a status. */
    record Fields(Map<String, String> texts) {
        Fields(byte[] packed) {
            this(unpack(packed));
        }

        String text(String name) {
            return texts.get(name);
        }

        long number(String name) {
            return Long.parseUnsignedLong(text(name));
        }

        boolean flag(String name) {
            return number(name) != 0;
        }

        <E extends Enum<E>> E choice(String name, Class<E> type) {
            return Enum.valueOf(type, text(name).toUpperCase(Locale.ROOT));
        }
    }
}
