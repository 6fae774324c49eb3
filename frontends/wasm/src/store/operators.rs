//! The operators that are not compiled inline. Instantiation uses them too.
//!
//! Each is given the number of an instance, and then indices of that instance's module, which are valid.
//! One that traps has changed nothing.

use std::ops::Range;
use std::time::Duration;

use super::memory::atomic_span;
use super::{MemoryData, SharedMemory, Store};
use crate::error::TrapKind::{self, MemoryOutOfBounds, TableOutOfBounds};
use crate::module::Constant;

type Outcome<T = ()> = Result<T, TrapKind>;

/// The result of growing that has failed.
const NOT_GROWN: u32 = u32::MAX;

impl Store {
    pub(crate) fn memory_grow(&mut self, instance: usize, delta: u32) -> Outcome<u32> {
        Ok(self.memories[self.instances[instance].the_memory()].grow(delta).unwrap_or(NOT_GROWN))
    }

    pub(crate) fn memory_init(
        &mut self,
        instance: usize,
        segment: u32,
        to: u32,
        from: u32,
        count: u32,
    ) -> Outcome {
        let instance = &self.instances[instance];
        let bytes = match instance.dropped_data[segment as usize] {
            true => &[],
            false => instance.module.info.data_of(segment),
        };
        let source = bytes.get(span(from, count)).ok_or(MemoryOutOfBounds)?;
        self.memories[instance.the_memory()].write(to as usize, source)
    }

    /// Waits on `width` bytes, for ever if the timeout is negative.
    pub(crate) fn wait(
        &mut self,
        instance: usize,
        width: u32,
        offset: u32,
        index: u32,
        expected: u64,
        nanoseconds: i64,
    ) -> Outcome<u32> {
        let address = index as usize + offset as usize;
        let shared = self.sharing(instance, address, width)?.ok_or(TrapKind::UnsharedWait)?;
        let timeout = nanoseconds.try_into().ok().map(Duration::from_nanos);
        Ok(shared.wait(address, &expected.to_le_bytes()[..width as usize], timeout)? as u32)
    }

    pub(crate) fn notify(&mut self, instance: usize, offset: u32, index: u32, count: u32) -> Outcome<u32> {
        let address = index as usize + offset as usize;
        self.sharing(instance, address, 4)?.map_or(Ok(0), |shared| shared.notify(address, count))
    }

    pub(crate) fn data_drop(&mut self, instance: usize, segment: u32) -> Outcome {
        self.instances[instance].dropped_data[segment as usize] = true;
        Ok(())
    }

    pub(crate) fn ref_func(&mut self, instance: usize, function: u32) -> Outcome<u64> {
        Ok(self.evaluate(instance, Constant::Func(function)) as u64)
    }

    pub(crate) fn table_grow(
        &mut self,
        instance: usize,
        table: u32,
        reference: u64,
        delta: u32,
    ) -> Outcome<u32> {
        let table = self.table_of(instance, table);
        let element = self.element(table, reference);
        Ok(self.tables[table].grow(delta, element).unwrap_or(NOT_GROWN))
    }

    pub(crate) fn table_fill(
        &mut self,
        instance: usize,
        table: u32,
        to: u32,
        reference: u64,
        count: u32,
    ) -> Outcome {
        let table = self.table_of(instance, table);
        let element = self.element(table, reference);
        self.tables[table].elements_mut().get_mut(span(to, count)).ok_or(TableOutOfBounds)?.fill(element);
        Ok(())
    }

    pub(crate) fn table_copy(
        &mut self,
        instance: usize,
        to_table: u32,
        from_table: u32,
        to: u32,
        from: u32,
        count: u32,
    ) -> Outcome {
        let (target, source) = (self.table_of(instance, to_table), self.table_of(instance, from_table));
        let (to, from) = (self.table_span(target, to, count)?, self.table_span(source, from, count)?);
        match self.tables.get_disjoint_mut([target, source]) {
            Ok([target, source]) => target.elements_mut()[to].copy_from_slice(&source.elements()[from]),
            Err(_) => self.tables[target].elements_mut().copy_within(from, to.start),
        }
        Ok(())
    }

    pub(crate) fn table_init(
        &mut self,
        instance: usize,
        table: u32,
        segment: u32,
        to: u32,
        from: u32,
        count: u32,
    ) -> Outcome {
        let (table, info) = (self.table_of(instance, table), self.instances[instance].module.info.clone());
        let items = match self.instances[instance].dropped_elements[segment as usize] {
            true => &[],
            false => info.items_of(segment),
        };
        let items = items.get(span(from, count)).ok_or(TableOutOfBounds)?;
        for (index, &item) in self.table_span(table, to, count)?.zip(items) {
            self.tables[table].elements_mut()[index] =
                self.element(table, self.evaluate(instance, item) as u64);
        }
        Ok(())
    }

    pub(crate) fn elem_drop(&mut self, instance: usize, segment: u32) -> Outcome {
        self.instances[instance].dropped_elements[segment as usize] = true;
        Ok(())
    }

    /// The instance's memory if it is shared. Any other only checks an atomic access of `width` bytes.
    fn sharing(&self, instance: usize, address: usize, width: u32) -> Outcome<Option<&SharedMemory>> {
        match &self.memories[self.instances[instance].the_memory()] {
            MemoryData::Shared(shared) => Ok(Some(shared)),
            MemoryData::Private(mapping, _) => {
                atomic_span(mapping.memory_bytes(), address, width as usize).map(|_| None)
            }
        }
    }

    fn table_of(&self, instance: usize, table: u32) -> usize {
        self.instances[instance].tables[table as usize]
    }

    fn table_span(&self, table: usize, start: u32, count: u32) -> Outcome<Range<usize>> {
        let range = span(start, count);
        if range.end <= self.tables[table].elements().len() { Ok(range) } else { Err(TableOutOfBounds) }
    }
}

/// The indices of `count` items from `start`. It cannot overflow.
fn span(start: u32, count: u32) -> Range<usize> {
    start as usize..start as usize + count as usize
}
