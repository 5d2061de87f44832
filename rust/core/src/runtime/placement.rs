//! Which cores the workers run on.

use std::sync::OnceLock;

static JOB_CORES: OnceLock<Vec<usize>> = OnceLock::new();

/// Names the cores of a process whose threads OpenMP may bind to fewer. A worker otherwise inherits
/// the affinity of the thread that starts it. Only the first call counts.
pub fn set_job_cores(cores: Vec<usize>) {
    JOB_CORES.get_or_init(|| cores);
}

/// The cores that a worker may run on, within the cgroup's quota.
pub(super) fn count_cores() -> usize {
    let count = || std::thread::available_parallelism().map_or(1, usize::from);
    let count_as_worker = |_| {
        let thread = std::thread::Builder::new().spawn(move || {
            move_to_job_cores();
            count()
        });
        thread.ok()?.join().ok()
    };
    JOB_CORES.get().and_then(count_as_worker).unwrap_or_else(count)
}

pub(super) fn move_to_job_cores() {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    if let Some(cores) = JOB_CORES.get() {
        // SAFETY: a set is plain bits, its size is given, and each core is within it.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            for &core in cores.iter().filter(|&&core| core < libc::CPU_SETSIZE as usize) {
                libc::CPU_SET(core, &mut allowed);
            }
            libc::sched_setaffinity(0, size_of_val(&allowed), &allowed);
        }
    }
}

/// The core that a thread was running on, which a worker that it wakes should leave.
///
/// In a virtual machine, Linux can take an idle core for a busy one and wake the worker beside its
/// caller. Each later wake-up then repeats that choice, and two threads run slower than one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Core(usize);

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
impl Core {
    pub fn current() -> Option<Self> {
        // SAFETY: the call has no preconditions.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok().map(Self)
    }

    /// Moves this thread to another of its cores, if it is on this one. It is not left pinned.
    pub fn leave(self) {
        use std::cell::Cell;
        use std::time::{Duration, Instant};

        /// Where every core is busy a move gains nothing, so it is not tried often.
        const PAUSE: Duration = Duration::from_millis(20);
        thread_local!(static LAST_MOVE: Cell<Option<Instant>> = const { Cell::new(None) });

        if Self::current() != Some(self)
            || self.0 >= libc::CPU_SETSIZE as usize
            || LAST_MOVE.get().is_some_and(|moved| moved.elapsed() < PAUSE)
        {
            return;
        }
        LAST_MOVE.set(Some(Instant::now()));
        let size = size_of::<libc::cpu_set_t>();
        // SAFETY: a set is plain bits, both sets have `size` bytes, and the core is within them.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            if libc::sched_getaffinity(0, size, &mut allowed) == 0 {
                let mut others = allowed;
                libc::CPU_CLR(self.0, &mut others);
                // An empty set is refused, and changes nothing.
                libc::sched_setaffinity(0, size, &others);
                libc::sched_setaffinity(0, size, &allowed);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Core {
    pub fn current() -> Option<Self> {
        None
    }

    pub fn leave(self) {}
}
