import { testWaysOut } from './support/ways-out.js';

testWaysOut('workstation', false);
