//! HDF5, as under h5py and netCDF. It keeps freed blocks on lists, up to limits that can be set to nothing.

#![no_std]

use core::ffi::c_int;

use seamsan_host::modules::Module;
use seamsan_host::{Plugin, run};

/// It takes the limits of four kinds of list, each for all lists and for one.
type SetLimits = unsafe extern "C" fn(c_int, c_int, c_int, c_int, c_int, c_int, c_int, c_int) -> c_int;

pub struct Hdf5;

impl Plugin for Hdf5 {
    fn module_ready(&self, module: &'static Module) {
        if module.export("H5set_free_list_limits").is_none() {
            return;
        }
        // The public function would start the library, before the program has said how.
        let Some(set_limits) = module.export("H5FL_set_free_list_limits") else {
            return run::unwatched("HDF5's free lists went unwatched, because this build hides their limits");
        };
        // SAFETY: the function has had this signature since HDF5 1.8, and only sets variables.
        unsafe { core::mem::transmute::<usize, SetLimits>(set_limits)(0, 0, 0, 0, 0, 0, 0, 0) };
    }
}
