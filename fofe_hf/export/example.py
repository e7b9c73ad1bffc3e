"""Prints the entities of each text as JSON.

pip install -r requirements.txt
python example.py "Ada Lovelace was born in London."
"""

import json
import sys
from pathlib import Path

from fofe_runtime import Tagger

if __name__ == "__main__":
    tagger = Tagger(Path(__file__).parent)
    for entities in tagger(sys.argv[1:]):
        print(json.dumps(entities))
