import { Option } from 'commander';
import { type LogOptions, stderrLog } from '../../api/stderr-log.js';
import { LEVELS } from '../../protocol/log.js';
import type { Feature } from '../plan.js';

export const logs: Feature<{ logLevel?: LogOptions['level']; logFormat?: LogOptions['format'] }> = {
  options(command) {
    command
      .optionsGroup('Logs:')
      .addOption(new Option('--log-level <level>', 'default: info').choices([...LEVELS, 'silent']))
      .addOption(new Option('--log-format <format>', 'default: text on a terminal').choices(['text', 'json']));
  },
  apply({ logLevel, logFormat }, { outlet }) {
    outlet.log = stderrLog({ level: logLevel, format: logFormat });
  },
};
