package dev.weir.jms;

import jakarta.jms.TransactionRolledBackException;

/**
 * Which branch a session works in, and whether its application may still believe that it works in one.
 *
 * <p>A transaction manager rolls a branch that has timed out back from a thread of its own, and may ignore a start that has
 * failed. Either way the application goes on, and its next send must not commit alone. The session is then <em>doomed</em>
 * until its next branch starts.
 */
final class Association {
    /** The last branch that was started, which may have ended. */
    private String xid;
    private Thread thread;
    private long interruptionsAtStart;
    private boolean isActive;
    private boolean isDoomed;

    synchronized void start(String started, long interruptions) {
        xid = started;
        thread = Thread.currentThread();
        interruptionsAtStart = interruptions;
        isActive = true;
        isDoomed = false;
    }

    synchronized void end() {
        isActive = false;
        isDoomed = !isOwnThread();
    }

    synchronized boolean isActive() {
        return isActive;
    }

    synchronized boolean isActiveIn(String branch) {
        return isActive && branch.equals(xid);
    }

    synchronized boolean hasEnded(String branch) {
        return !isActive && branch.equals(xid);
    }

    /** Whether the calling thread is the one that started the last branch. */
    synchronized boolean isOwnThread() {
        return thread == Thread.currentThread();
    }

    /** Whether the connection has been lost since this branch started here, which rolls an open branch back. */
    synchronized boolean wasInterrupted(String branch, long interruptions) {
        return branch.equals(xid) && interruptions != interruptionsAtStart;
    }

    synchronized void doom() {
        isDoomed = true;
    }

    synchronized boolean isDoomed() {
        return isDoomed;
    }

    /** Returns whether the session was doomed. */
    synchronized boolean clearDoom() {
        boolean wasDoomed = isDoomed;
        isDoomed = false;
        return wasDoomed;
    }

    synchronized void checkNotDoomed() throws TransactionRolledBackException {
        if (isDoomed) {
            throw new TransactionRolledBackException(
                    "The session's global transaction could not be joined, or has been ended by another thread");
        }
    }
}
