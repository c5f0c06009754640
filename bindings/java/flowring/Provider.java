package flowring;

/**
 * Where the cluster state of hosted nodes lives.
 *
 * <p>A thread of the node makes one call at a time, and closing waits for it. After an exception the node assumes
 * nothing, and reads again.
 */
public interface Provider {
    /**
     * A key's value.
     *
     * @param value empty for a key never written
     * @param version 0 for a key never written
     */
    record Stored(byte[] value, long version) {}

    /**
     * Gives the latest value. It must first make sure that no earlier write by this node, even before a restart, can
     * still land.
     */
    Stored readState(String key) throws Exception;

    /**
     * Stores the value, and returns its new version.
     *
     * @throws NotPrimaryException unless {@code epoch} is still the primary's and {@code version} still the key's
     */
    long writeState(String key, byte[] value, long epoch, long version) throws Exception;
}
