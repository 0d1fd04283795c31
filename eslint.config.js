import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['build/'] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ['error', 'smart'],
      'no-var': 'error',
      'prefer-const': 'error',
      // Tests of terminal output match escape sequences on purpose.
      'no-control-regex': 'off',
    },
  },
  { files: ['controller/features/dashboard/page/*.js'], languageOptions: { globals: globals.browser } },
];
