fn main() {
    // The constructor runs before any other, no call of ours is bound lazily or to the program's own definition,
    // and the loader never unmaps the heap's code.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,initfirst,-z,now,-z,nodelete,-Bsymbolic");
    println!("cargo::rustc-link-lib=c");
}
