//! Sorts more than fits in memory: sorted runs go to temporary files, and are merged when read.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufRead as _, BufReader, BufWriter, Read as _, Seek as _, Write as _},
    iter,
};

type Entries<'a> = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + 'a>;

/// What the allocator and the list add to an entry.
const OVERHEAD: usize = 32;

pub struct Spool {
    run_bytes: usize,
    latest: Vec<Box<[u8]>>,
    latest_bytes: usize,
    /// They have no names, so nothing is left behind.
    runs: Vec<File>,
}

impl Spool {
    pub fn new(run_bytes: usize) -> Self {
        Self { run_bytes, latest: Vec::new(), latest_bytes: 0, runs: Vec::new() }
    }

    pub fn push(&mut self, entry: &[u8]) -> io::Result<()> {
        self.latest.push(entry.into());
        self.latest_bytes += entry.len() + OVERHEAD;
        if self.latest_bytes < self.run_bytes {
            return Ok(());
        }
        self.write_run().map_err(|error| {
            io::Error::other(format!("sorting it needs a temporary file; set TMPDIR: {error}"))
        })
    }

    /// Every entry, in the order of their bytes.
    pub fn sorted(&mut self) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
        self.latest.sort();
        let mut runs: Vec<Entries> = vec![Box::new(self.latest.iter().map(|it| Ok(it.to_vec())))];
        for mut file in &self.runs {
            file.rewind()?;
            let mut file = BufReader::new(file);
            runs.push(Box::new(iter::from_fn(move || read_entry(&mut file).transpose())));
        }
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next().transpose()?.map(|head| Reverse((head, index))));
        }
        Ok(iter::from_fn(move || {
            let Reverse((least, index)) = heads.pop()?;
            Some(runs[index].next().transpose().map(|next| {
                heads.extend(next.map(|head| Reverse((head, index))));
                least
            }))
        }))
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.latest.sort();
        let mut file = BufWriter::new(tempfile::tempfile()?);
        for entry in self.latest.drain(..) {
            file.write_all(&entry.len().to_ne_bytes())?;
            file.write_all(&entry)?;
        }
        self.runs.push(file.into_inner()?);
        self.latest_bytes = 0;
        Ok(())
    }
}

fn read_entry(file: &mut BufReader<&File>) -> io::Result<Option<Vec<u8>>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; size_of::<usize>()];
    file.read_exact(&mut length)?;
    let mut entry = vec![0; usize::from_ne_bytes(length)];
    file.read_exact(&mut entry)?;
    Ok(Some(entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_in_memory_comes_back_in_order_each_time() {
        let mut entries: Vec<Vec<u8>> =
            (0..1000).map(|it| (it * 7919 % 900).to_string().into()).collect();
        let mut spool = Spool::new(4000);

        entries.iter().for_each(|entry| spool.push(entry).unwrap());

        assert!(spool.latest.len() < 200 && spool.runs.len() > 5);
        entries.sort();
        for _ in 0..2 {
            assert_eq!(Vec::from_iter(spool.sorted().unwrap().map(Result::unwrap)), entries);
        }
    }
}
