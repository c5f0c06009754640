package flowring;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;

/** A node that its host tells who the members are and who leads. */
public final class HostedNode extends Node {
    private static final AtomicLong PROVIDER_NUMBERS = new AtomicLong();

    /** A member, up or down. To offload one, tell every node so until its own status says that it is done. */
    public record Member(String id, String host, int balancePort, boolean sendOnly, State state) {
        /** One that is connected, and a destination. */
        public Member(String id, String host, int balancePort) {
            this(id, host, balancePort, false, State.CONNECTED);
        }
    }

    private HostedNode(Handle handle) {
        super(handle);
    }

    /**
     * Opens one, which balances nothing before the first {@link #setMembers}.
     *
     * @param settings as for {@link Node#open}, and with {@code secret-file}
     * @param provider may be null if no session uses cluster state
     */
    public static HostedNode open(Map<String, ?> settings, Provider provider) {
        long number = provider != null ? PROVIDER_NUMBERS.incrementAndGet() : 0;
        Call call = Handle.NONE.call(Operation.OPEN).number(1).other(number).data(Texts.pack(settings, false));
        if (provider != null) {
            Native.PROVIDERS.put(number, provider);
        }
        if (call.attempt(0) != 0) {
            Native.PROVIDERS.remove(number);
        }
        return new HostedNode(Handle.owned(call.check().result(), null, () -> Native.PROVIDERS.remove(number)));
    }

    /** Replaces the list of members. Leaving one out removes it. Blocks to resolve host names. */
    public void setMembers(Collection<Member> members) {
        List<String> texts = new ArrayList<>();
        for (Member member : members) {
            texts.addAll(List.of(member.id(), member.host(), String.valueOf(member.balancePort()),
                String.valueOf(member.sendOnly()), member.state().name().toLowerCase(Locale.ROOT)));
        }
        handle.call(Operation.SET_MEMBERS).data(Texts.pack(texts)).make();
    }

    /** Says who the primary is, or with null that there is none. The epoch grows with each election. */
    public void setPrimary(String id, long epoch) {
        handle.call(Operation.SET_PRIMARY).text(Texts.encode(id != null ? id : "")).other(epoch).make();
    }
}
