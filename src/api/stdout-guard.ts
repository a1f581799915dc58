/** Import this first in a stdio server: what its other modules print as they load then goes to stderr. */
import { reserveStdout } from '../inbound/stdout.js';

reserveStdout();
