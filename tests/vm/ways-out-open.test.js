import { testWaysOut } from './support/ways-out.js';

testWaysOut('privileged', true);
