/**
 * Carries flowfiles, which are attributes plus content, to the nodes of a cluster, exactly once.
 *
 * <p>Start with {@link flowring.Node#open}. Whatever flowring refuses is a {@link flowring.FlowringException}.
 * {@link java.lang.Thread#interrupt} ends any wait. Objects may be closed or collected in any order.
 */
package flowring;
