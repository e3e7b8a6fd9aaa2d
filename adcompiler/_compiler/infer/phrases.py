"""Puts the names of classes and methods into the English of an obstacle's reason."""

_OPERATIONS = {
    "__getitem__": "indexing",
    "__setitem__": "assigning to an item of",
    "__delitem__": "deleting an item of",
    "__iter__": "a loop over",
    "__next__": "taking the next item of",
    "__len__": "the length of",
    "__contains__": "`in` on",
    "__call__": "calling",
    "__init__": "making",
    "__new__": "making",
    "__get__": "reading through",
    "__getattr__": "an attribute of",
    "__enter__": "`with` on",
}


def with_article(noun: str) -> str:
    is_spelt_out = noun.startswith("nd") or (noun.startswith("f") and noun[1:2].isdigit())  # f64
    return f"an {noun}" if is_spelt_out or noun.lower().startswith(tuple("aeio")) else f"a {noun}"


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def member_phrase(owner: str, name: str) -> str:
    """`owner.name`, or for a special method, the operation that the user wrote."""
    if not is_special(name):
        return f"{owner}.{name}"
    operation = _OPERATIONS.get(name, f"the operation `{name.strip('_')}` on")
    if owner and not owner.isidentifier():  # it is a phrase already
        return f"{operation} {owner}"
    return f"{operation} {with_article(owner.lstrip('_')) if owner else 'this object'}"
