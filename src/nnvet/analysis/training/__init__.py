"""What the training rules work out about a pass, and the edits that they propose.

Nothing here keeps state or makes a finding. The source is read to place a fault that the record has
shown, or to hold a finding back, and never to find one.
"""
