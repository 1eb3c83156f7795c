"""The LLVM functions through which kernels reach struct fields. They are linked in and inlined.

In `DIRECT_ACCESSORS`, a struct pointer is the address of the struct's memory. In
`MIRROR_ACCESSORS` it is the address of a constant *mirror*, which has a pair (address, index)
for each word of the struct. A frozen word has the address of a constant, and its index in the
`StructGraph`. A variable word has its real address, and -1.
"""

GET_FIELD, SET_FIELD, GET_EMBEDDED = "get_field", "set_field", "get_embedded"
MODIFY_FROZEN = "modify_frozen"  # is never defined: a call of it disproves that a word is constant
STRUCT_LOOP_MARKER = "neurosim.struct_loop"  # loop metadata: only unrolling makes its structs known

DIRECT_ACCESSORS = f"""
define internal ptr @{GET_EMBEDDED}(ptr %struct, i64 %offset) alwaysinline {{
  %address = getelementptr i64, ptr %struct, i64 %offset
  ret ptr %address
}}
define internal ptr @{GET_FIELD}(ptr %struct, i64 %offset) alwaysinline {{
  %address = getelementptr i64, ptr %struct, i64 %offset
  ret ptr %address
}}
define internal void @{SET_FIELD}(ptr %struct, i64 %offset, i64 %word) alwaysinline {{
  %address = getelementptr i64, ptr %struct, i64 %offset
  store i64 %word, ptr %address
  ret void
}}
"""

MIRROR_ACCESSORS = f"""
declare void @{MODIFY_FROZEN}(i64) nomerge
define internal ptr @{GET_EMBEDDED}(ptr %mirror, i64 %offset) alwaysinline {{
  %pair = getelementptr [2 x i64], ptr %mirror, i64 %offset
  ret ptr %pair
}}
define internal ptr @{GET_FIELD}(ptr %mirror, i64 %offset) alwaysinline {{
  %pair = getelementptr [2 x i64], ptr %mirror, i64 %offset
  %address = load ptr, ptr %pair
  ret ptr %address
}}
define internal void @{SET_FIELD}(ptr %mirror, i64 %offset, i64 %word) alwaysinline {{
  %address = call ptr @{GET_FIELD}(ptr %mirror, i64 %offset)
  %index_address = getelementptr [2 x i64], ptr %mirror, i64 %offset, i64 1
  %index = load i64, ptr %index_address
  %is_variable = icmp slt i64 %index, 0
  br i1 %is_variable, label %variable, label %frozen
variable:
  store i64 %word, ptr %address
  br label %end
frozen:
  %value = load i64, ptr %address
  %is_equal = icmp eq i64 %word, %value
  br i1 %is_equal, label %end, label %modified
modified:
  call void @{MODIFY_FROZEN}(i64 %index)
  br label %end
end:
  ret void
}}
"""
