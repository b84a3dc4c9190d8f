"""Passes a NamedTuple of arrays between compiled functions as one pointer.

Numba would copy every word of every array at each call and each attribute, and LLVM takes seconds
to optimise those copies away. Compiled code reads the fields just as it would a NamedTuple's.
"""

from numba import types
from numba.extending import (
    infer_getattr,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
)

from .simd import I32, Ir, Typed
from .unstable import AttributeTemplate, Conversion, alloca_once_value


class Reference(types.Type):
    """A pointer to a `record`, which is Numba's type for a NamedTuple."""

    def __init__(self, record: Typed) -> None:
        self.record = record
        super().__init__(f"reference({record})")

    def can_convert_from(self, context: Typed, other: Typed) -> Typed:
        return Conversion.safe if other == self.record else None

    def field_type(self, name: str) -> Typed:
        field = self.record[self.record.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Typed, reference: Reference) -> None:
        pointer = manager.lookup(reference.record).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Typed:
        return reference.field_type(name) if name in reference.record.fields else None


@lower_getattr_generic(Reference)
def _read_field(_: Typed, builder: Ir, reference: Reference, pointer: Ir, name: str) -> Ir:
    field = builder.gep(pointer, [I32(0), I32(reference.record.fields.index(name))])
    return field if isinstance(reference.field_type(name), Reference) else builder.load(field)


@lower_cast(types.BaseNamedTuple, Reference)
def _refer_to(_: Typed, builder: Ir, __: Typed, ___: Typed, record: Ir) -> Ir:
    return alloca_once_value(builder, record)
