"""The only code that imports a framework.

An adapter reports what ran, and leaves the verdict to the rules. It changes nothing that the script
can observe, and imports its framework only once the script has.
"""
