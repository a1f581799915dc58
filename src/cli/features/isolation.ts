import { Option } from 'commander';
import type { CommandOptions } from '../../api/from-command.js';
import { ISOLATIONS } from '../../api/pool-options.js';
import { whole } from '../environment.js';
import type { Feature } from '../plan.js';

export const isolation: Feature<CommandOptions> = {
  options(command) {
    command
      .optionsGroup('Isolation:')
      .addOption(new Option('--isolate <mode>', 'who shares a child').choices(ISOLATIONS))
      .option('--allow-client-roots', 'let clients give roots to a child')
      .option('--max-children <count>', 'default: 32', whole)
      .option('--child-idle <duration>', 'end a child that is idle for this long (default: 30m)');
  },
  apply({ isolate, allowClientRoots, maxChildren, childIdle }, { target }) {
    Object.assign(target, { isolate, allowClientRoots, maxChildren, childIdle });
  },
};
