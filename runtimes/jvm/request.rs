//! What the JVM's half in the process asks of its half in the supervisor. Both include this file.

use serde::{Deserialize, Serialize};

pub const RUNTIME_NAME: &str = "jvm";
/// What the frame of a native method has in place of a file.
pub const NATIVE_METHOD: &str = "<native method>";

pub const JUNIT_NODE: &str = "org/junit/platform/engine/support/hierarchical/NodeTestTask";
pub const JUNIT_NOTIFIER: &str = "org/junit/runner/notification/RunNotifier";
pub const JUNIT_RUNNER: &str = "org/junit/runners/ParentRunner";
pub const JNA_FUNCTION: &str = "com/sun/jna/Function";
pub const LINKER: &str = "jdk/internal/foreign/abi/AbstractLinker";

/// `Bytes` is a vector, which the two halves name differently.
#[derive(Serialize, Deserialize)]
pub enum Request<Bytes> {
    /// Answered by the path of the file under `folder` that has this name and declares this package, such as `a/b`.
    Source { folder: Bytes, package: Bytes, file: Bytes },
    /// Answered by the changed class file, which is empty if nothing needed changing.
    Rewrite { edit: Edit, class: Bytes },
    /// Answered by how many such processes there have been, as a `u32`.
    CountGradle { process: GradleProcess, add_this: bool },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum GradleProcess {
    Daemon,
    TestWorker,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Edit {
    /// Set each local to null after its last use.
    ClearDeadLocals,
    /// Stop `Unsafe` from rounding sizes up.
    ExactUnsafeSizes,
    /// The same for the Foreign Function API's arenas.
    ExactArenaSizes,
    /// Make `MemorySegment.getString` read nothing behind the terminator.
    ExactStringReads,
    /// Call the agent before each call through the Foreign Function API.
    AnnounceDowncalls,
    /// Show the agent the arguments of each call through JNA, and each declaration in the Foreign Function API.
    AnnounceJnaCalls,
    AnnounceLinking,
    /// Call the agent at each [`TestStep`] in one of JUnit's three classes above.
    FollowJunitNodes,
    FollowJunitNotifier,
    FollowJunitRunner,
}

/// What a changed class of JUnit's tells the agent. The first two are the Platform's, the rest JUnit 4's.
#[derive(Clone, Copy)]
pub enum TestStep {
    NodeStarts,
    NodeEnds,
    Starts,
    Fails,
    Aborts,
    Ends,
}
