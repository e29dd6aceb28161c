"""`nnvet compare`: the first value at which two runs part, and the line that decided it.

| part | job |
|---|---|
| `recording`, `recording_file` | what is kept of a run, and its stored form |
| `recorder`, `graph`, `statements`, `syntax`, `listings` | make one, in the script's process |
| `runs`, `checkout` | get two: from trials of scripts, or of commits |
| `series` | whether they differ, and from which step, by their digests and their output |
| `fingerprints`, `fused`, `matching` | which values of the one the other has too |
| `parting` | walks back from a result that differs, to the first value without a match |
| `blame` | why that value differs, and where that was decided |
| `verdict`, `findings` | put these together, and into words |
| `reports` | compares two JSON reports |

What must stay true:
- Values are paired by their numbers and their data flow. Source text only chooses among lines that
  the data flow has singled out.
- Only a difference in a loss, the weights or the output is a finding. Any other value may differ.
- In the script's process, NumPy is imported only after the script has imported it.
"""
