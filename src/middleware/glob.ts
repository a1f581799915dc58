/** One pattern or several. `*` stands for any text, and every other character for itself. */
export type Globs = string | readonly string[];

export type Matcher = (text: string) => boolean;

/** Takes the leftmost place for each literal part, so no text can make it backtrack. */
export function glob(pattern: string): Matcher {
  const [head = '', ...middle] = pattern.split('*');
  const tail = middle.pop();
  if (tail === undefined) return (text) => text === head;
  return (text) => {
    if (!text.startsWith(head) || !text.endsWith(tail)) return false;
    let at = head.length;
    for (const part of middle) {
      const found = text.indexOf(part, at);
      if (found < 0) return false;
      at = found + part.length;
    }
    return at <= text.length - tail.length;
  };
}

export function anyGlob(patterns: Globs): Matcher {
  const matchers = [patterns].flat().map(glob);
  return matchers.length === 1 ? (matchers[0] as Matcher) : (text) => matchers.some((matches) => matches(text));
}

/** Text less the differences that some servers ignore: letter case, Unicode form and surrounding space. */
export function loose(text: string): string {
  // Upper case comes last: lower case spells sigma by its place in a word, which a pattern cannot know.
  return text.trim().normalize('NFKC').toLowerCase().toUpperCase();
}

/** As `anyGlob`, for what restricts: another spelling must not get round it. */
export function anyLooseGlob(patterns: Globs): Matcher {
  const matches = anyGlob([patterns].flat().map(loose));
  return (text) => matches(loose(text));
}
