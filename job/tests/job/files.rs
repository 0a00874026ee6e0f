use std::fs;

use warpsim_job::{Outputs, Result, Session};

use crate::{Memory, assert_refused, contents, npy, single};

pub(crate) fn read(file: &[u8]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my array [1].npy");
    fs::write(&path, file).unwrap();
    contents(&format!("@{}", path.display()))
}

#[test]
fn every_byte_order_and_layout_reads_alike() {
    let plain = [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0];
    assert_eq!(read(&npy("'<i2'", "False", "(2, 3)", &plain)).unwrap(), plain);
    let big_and_transposed = [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6];
    assert_eq!(read(&npy("'>i2'", "True", "(2, 3)", &big_and_transposed)).unwrap(), plain);
    assert_eq!(
        read(&npy("'>c8'", "False", "()", &[1, 2, 3, 4, 5, 6, 7, 8])).unwrap(),
        [4, 3, 2, 1, 8, 7, 6, 5]
    );
    assert_eq!(read(&npy("'|b1'", "True", "(2,)", &[1, 0])).unwrap(), [1, 0]);
    assert_eq!(read(&npy("'<f8'", "True", "(0, 3)", &[])).unwrap(), [0u8; 0]);
}

#[test]
fn other_files_are_refused_by_name() {
    assert_refused(read(&npy("'|O'", "False", "(1,)", &[0; 8])), "Python objects");
    assert_refused(read(&npy("'<f16'", "False", "(1,)", &[0; 16])), "extended precision");
    assert_refused(read(&npy("[('x', '<f4')]", "False", "(1,)", &[0; 4])), "structured");
    assert_refused(read(&npy("'<f4'", "False", "(3,)", &[0; 11])), "takes 12 bytes, and it has 11");
    assert_refused(read(&npy("'<f4'", "False", "(4294967296, 4294967296)", &[])), "larger than any");
    assert_refused(read(b"PK\x03\x04"), ".npz");
    assert_refused(read(b"1,2,3\n"), "not a .npy file");
}

#[test]
fn a_saved_buffer_keeps_its_dtype_and_shape() {
    let folder = tempfile::tempdir().unwrap();
    let (job, mut memory) = (single(&["i32:0", "i8[2, 2]:range"]).unwrap(), Memory::default());
    let mut outputs = Outputs::default();
    Session::upload(&job, &mut memory).unwrap().save(folder.path(), &mut outputs).unwrap();
    outputs.commit().unwrap();
    assert_eq!(
        fs::read(folder.path().join("arg1.npy")).unwrap(),
        npy("'<i1'", "False", "(2,2,)", &[0, 1, 2, 3])
    );
}

#[test]
fn outputs_change_nothing_until_they_are_committed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result");
    fs::write(&path, "earlier").unwrap();
    let mut outputs = Outputs::default();
    outputs.write(&path, "later").unwrap();
    assert_refused(outputs.write(folder.path(), "a folder"), "cannot write");
    drop(outputs);
    assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
