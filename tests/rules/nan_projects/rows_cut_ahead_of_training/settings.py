from dataclasses import dataclass


@dataclass
class Settings:
    batch_size: int = 2
    context: int = 6  # cause
    # fixed: context: int = 9
