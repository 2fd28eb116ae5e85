use std::hint::black_box;

fn has_bug() -> bool {
    std::env::var_os("BUG").is_some()
}

fn read_closed() {
    let level = black_box(vec![7u32; 8]);
    let pointer = level.as_ptr();
    let kept = (!has_bug()).then_some(level);
    black_box(unsafe { pointer.add(6).read_volatile() });
    drop(kept);
}

mod with_a_long_name {
    use super::*;

    #[test]
    fn opens() {}

    #[test]
    fn reads() {
        read_closed();
    }

    #[test]
    fn reads_on_a_thread() {
        std::thread::spawn(|| (read_closed(), black_box(0))).join().unwrap();
    }

    #[test]
    fn loses() {
        let block = black_box(vec![1u8; 100]);
        has_bug().then(|| std::mem::forget(block));
    }

    #[test]
    #[should_panic]
    fn reads_and_panics() {
        read_closed();
        panic!("as it should");
    }

    #[test]
    fn fails_by_itself() {
        assert_eq!(1, 2);
    }

    /// While other tests end, only the kernel has the address.
    #[test]
    fn keeps_a_block_in_a_pipe() {
        use std::io::{Read, Write};
        let (mut near, mut far) = std::os::unix::net::UnixStream::pair().unwrap();
        let mut sender = near.try_clone().unwrap();
        let send = move || sender.write_all(&(Box::into_raw(Box::new([0u8; 100])) as usize).to_ne_bytes()).unwrap();
        std::thread::spawn(send).join().unwrap();
        near.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
        let mut address = [0; 8];
        near.read(&mut address).unwrap_err();
        far.read_exact(&mut address).unwrap();
        drop(unsafe { Box::from_raw(usize::from_ne_bytes(address) as *mut [u8; 100]) });
    }

    #[test]
    fn runs_itself_to_an_abort() {
        if std::env::var_os("ABORT").is_some() {
            std::process::abort();
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        assert!(!child.arg("runs_itself").env("ABORT", "1").output().unwrap().status.success());
    }
}
