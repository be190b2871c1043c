//! rustix makes its own system calls: from a thread that is older than the first transfer, and from a newer one.
use std::os::unix::net::UnixStream;
use std::sync::mpsc::channel;
use std::thread::spawn;

#[link(name = "runtime_native")]
extern "C" {
    fn native_produce(address: *mut u8, words: usize, seed: u32) -> u64;
    fn native_holds(address: *const u8, words: usize, seed: u32) -> bool;
}

const SIZE: usize = 4 << 20;

fn produce(seed: u32) -> (Vec<u8>, u64) {
    let mut array = vec![0; SIZE];
    let deferred = unsafe { native_produce(array.as_mut_ptr(), SIZE / 4, seed) };
    (array, deferred)
}

fn main() {
    let (near, far) = UnixStream::pair().unwrap();
    let (give, take) = channel::<Vec<u8>>();
    let older = spawn(move || assert_eq!(rustix::io::write(&near, &take.recv().unwrap()), Ok(SIZE)));
    let (sent, _) = produce(1);
    let (mut received, deferred) = produce(2);
    give.send(sent).unwrap();
    let newer = spawn(move || {
        let mut done = 0;
        while done < SIZE {
            done += rustix::io::read(&far, &mut received[done..]).unwrap();
        }
        assert!(unsafe { native_holds(received.as_ptr(), SIZE / 4, 1) });
    });
    older.join().unwrap();
    newer.join().unwrap();
    assert_eq!(deferred, 2);
    println!("right after {deferred} deferred transfers");
}
