"""The limit on how deeply JSON may nest.

The decoder goes on until the C stack is nearly full, and the schema validator would then overflow it.
"""

MAX_DEPTH = 100
TOO_DEEP = f"is nested deeper than {MAX_DEPTH} levels"


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        above, level = level, []
        for item in above:
            if type(item) is dict:
                level += item.values()
            elif type(item) is list:
                level += item
        if not level:
            return False
    return True
