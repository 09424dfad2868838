# The modules that hold commands. `__init__.py` imports each of them on first use.

from . import accounts as accounts
from . import bench as bench
from . import ci as ci
from . import compare as compare
from . import control as control
from . import convert as convert
from . import demo as demo
from . import doctor as doctor
from . import gc as gc
from . import init as init
from . import inspect_run as inspect_run
from . import list_runs as list_runs
from . import mcp as mcp
from . import models as models
from . import packs as packs
from . import publish as publish
from . import records as records
from . import review as review
from . import run as run
from . import schedule as schedule
from . import team as team
from . import test as test
from . import trust as trust
from . import tui as tui
from . import ui as ui
from . import worker as worker
