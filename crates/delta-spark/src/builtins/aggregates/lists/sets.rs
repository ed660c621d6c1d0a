//! Keeps the distinct values of all groups in one hash table.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use delta_error::Result;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::by_group;
use crate::builtins::aggregates::fold::{Columnar, Setup, each_in_group};
use crate::builtins::aggregates::rows::{Codec, list_of, lists, parts, push_part};

#[derive(Clone, Copy)]
struct Member {
    group: u32,
    length: u32,
    /// Where its value starts in [`Sets::bytes`].
    start: usize,
}

impl Member {
    fn value(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start..][..self.length as usize]
    }
}

pub(super) struct Sets {
    codec: Codec,
    group_count: usize,
    hasher: RandomState,
    members: HashTable<Member>,
    bytes: Vec<u8>,
}

impl Sets {
    #[inline]
    fn insert(&mut self, group: usize, value: &[u8]) {
        let Self { hasher, members, bytes, .. } = self;
        let group = group as u32;
        let entry = members.entry(
            hasher.hash_one((group, value)),
            |own| own.group == group && own.value(bytes) == value,
            |own| hasher.hash_one((own.group, own.value(bytes))),
        );
        if let Entry::Vacant(vacant) = entry {
            vacant.insert(Member { group, length: value.len() as u32, start: bytes.len() });
            bytes.extend_from_slice(value);
        }
    }

    /// Returns the values of one group after another, and the groups' offsets among them.
    fn values(&self) -> (Vec<&[u8]>, OffsetBuffer<i64>) {
        let members = self.members.iter().map(|own| (own.group, own.value(&self.bytes)));
        by_group(members, self.group_count)
    }
}

impl Columnar for Sets {
    fn result(arguments: &[DataType]) -> DataType {
        list_of(&arguments[0])
    }

    fn state_types(_: &[DataType]) -> Vec<DataType> {
        vec![DataType::LargeBinary]
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self {
            codec: Codec::new(&setup.inputs[0])?,
            group_count: 0,
            hasher: RandomState::default(),
            members: HashTable::new(),
            bytes: Vec::new(),
        })
    }

    fn grow(&mut self, count: usize) {
        self.group_count = count.max(self.group_count);
    }

    fn add(
        &mut self,
        inputs: &[ArrayRef],
        rows: Option<NullBuffer>,
        groups: &[usize],
    ) -> Result<()> {
        let rows = NullBuffer::union(rows.as_ref(), inputs[0].logical_nulls().as_ref());
        let values = self.codec.encode_keys(&inputs[0])?;
        each_in_group(rows.as_ref(), groups, |row, group| {
            self.insert(group, values.row(row).data())
        });
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let sets = states[0].as_binary::<i64>();
        each_in_group(sets.nulls(), groups, |row, group| {
            parts(sets.value(row)).for_each(|value| self.insert(group, value));
        });
        Ok(())
    }

    fn states(&mut self) -> Result<Vec<ArrayRef>> {
        let (values, offsets) = self.values();
        let mut bytes = Vec::with_capacity(self.bytes.len() + values.len() * size_of::<u32>());
        let lengths = offsets.windows(2).map(|ends| {
            let start = bytes.len();
            for value in &values[ends[0] as usize..ends[1] as usize] {
                push_part(&mut bytes, value);
            }
            bytes.len() - start
        });
        let ends = OffsetBuffer::from_lengths(lengths);
        Ok(vec![Arc::new(LargeBinaryArray::try_new(ends, bytes.into(), None)?)])
    }

    fn results(&mut self) -> Result<ArrayRef> {
        let (mut values, offsets) = self.values();
        // The table's order would differ from one run to the next.
        for ends in offsets.windows(2) {
            values[ends[0] as usize..ends[1] as usize].sort_unstable();
        }
        let lengths: Vec<_> = offsets.lengths().map(Some).collect();
        lists(self.codec.decode(values.into_iter().map(Some))?, &lengths)
    }

    fn heap_size(&self) -> usize {
        let order = self.members.len() * size_of::<&[u8]>() + self.group_count * size_of::<i64>();
        self.members.allocation_size() + self.bytes.capacity() + order
    }
}
