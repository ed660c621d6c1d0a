//! Measures the rows of an array, where Arrow counts all of the buffers that they share.

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::datatypes::DataType;

/// Returns the bytes of the rows of `array`.
#[recursive::recursive]
pub(crate) fn size_of_array(array: &dyn Array) -> usize {
    let rows = array.len();
    match array.data_type() {
        DataType::Utf8View => 16 * rows + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * rows + array.as_binary_view().total_buffer_bytes_used(),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|c| size_of_array(c)).sum(),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            size_of_lists(lists.values(), lists.value_offsets())
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            size_of_lists(lists.values(), lists.value_offsets())
        }
        DataType::Map(..) => {
            size_of_lists(array.as_map().entries(), array.as_map().value_offsets())
        }
        other => other.primitive_width().map_or_else(
            || array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
            |width| width * rows,
        ),
    }
}

fn size_of_lists<O: OffsetSizeTrait>(elements: &dyn Array, offsets: &[O]) -> usize {
    let first = offsets[0].as_usize();
    let count = offsets[offsets.len() - 1].as_usize() - first;
    size_of_val(offsets) + size_of_array(&elements.slice(first, count))
}
