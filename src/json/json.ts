import { type Bytes, fromText, toText } from './bytes.js';
import {
  byteAt,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COMMA,
  JsonError,
  OPEN_ARRAY,
  OPEN_OBJECT,
  skipColon,
  skipPlainString,
  skipSpace,
  skipString,
  skipValue,
  unexpected,
} from './scan.js';

/** One key of an object, with its value. */
export interface Member {
  readonly name: string;
  /** The key as it was written, with its quotes. */
  readonly key: Bytes | undefined;
  readonly value: Json;
}

const NO_MEMBERS: readonly Member[] = [];

/** An indexed key takes some thirty times the memory of its text, so a document may have only so many. */
export const MAX_KEYS = 100_000;
/** How many more keys the read under way may index. Reading is synchronous, so one count serves all. */
let keysLeft = 0;

/**
 * An immutable JSON value, backed by bytes, by a JavaScript value or by edited members. Each form is made on first
 * use, so whatever no one reads or edits is relayed as it was written and is never parsed.
 */
export class Json {
  /** `{}` */
  static readonly EMPTY: Json = Json.raw('{}' as Bytes);

  private constructor(
    private text: Bytes | undefined,
    private parsed: unknown,
    private index: readonly Member[] | undefined,
    private readonly parts: readonly Bytes[] | undefined = undefined,
  ) {}

  /** Wraps a value that `JSON.stringify` takes. To embed a Json without parsing it, use `object` or `array`. */
  static of(value: unknown): Json {
    return value instanceof Json ? value : new Json(undefined, value ?? null, undefined);
  }

  /** Wraps bytes that are known to be one JSON value, with no space around it. */
  static raw(bytes: Bytes): Json {
    return new Json(bytes, undefined, undefined);
  }

  /** As `raw`, for bytes in pieces that are to be written as they are. */
  static fromPieces(pieces: readonly Bytes[]): Json {
    // `join` would copy them, and `+` does not.
    return new Json(
      pieces.reduce((all, piece) => (all + piece) as Bytes),
      undefined,
      undefined,
      pieces,
    );
  }

  /** An object whose fields are Json or plain values. Undefined fields are left out. */
  static object(fields: Readonly<Record<string, unknown>>): Json {
    const members: Member[] = [];
    for (const [name, value] of Object.entries(fields)) {
      if (value !== undefined) members.push({ name, key: undefined, value: Json.of(value) });
    }
    return Json.fromMembers(members);
  }

  static fromMembers(members: readonly Member[]): Json {
    return new Json(undefined, undefined, members);
  }

  static array(items: readonly Json[]): Json {
    return Json.raw(`[${items.map((item) => item.bytes).join(',')}]` as Bytes);
  }

  /** Checks a whole document, and indexes the top `levels` of objects in the same pass. Throws JsonError. */
  static parse(text: Bytes, levels = 0): Json {
    const start = skipSpace(text, 0);
    keysLeft = MAX_KEYS;
    const json = Json.read(text, start, 0, levels);
    const end = skipSpace(text, start + json.bytes.length);
    if (end < text.length) throw unexpected(text, end);
    return json;
  }

  private static read(text: Bytes, start: number, depth: number, levels: number): Json {
    if (levels === 0 || byteAt(text, start) !== OPEN_OBJECT) {
      return Json.raw(text.slice(start, skipValue(text, start, depth)) as Bytes);
    }
    const members: Member[] = [];
    let at = skipSpace(text, start + 1);
    while (byteAt(text, at) !== CLOSE_OBJECT) {
      if (members.length > 0) {
        if (byteAt(text, at) !== COMMA) throw unexpected(text, at);
        at = skipSpace(text, at + 1);
      }
      if (--keysLeft < 0) throw new JsonError(`more than ${MAX_KEYS} keys in the outer objects`, at);
      const plainEnd = skipPlainString(text, at);
      const keyEnd = plainEnd < 0 ? skipString(text, at) : plainEnd;
      const key = text.slice(at, keyEnd) as Bytes;
      const name: string = plainEnd < 0 ? JSON.parse(toText(key)) : text.slice(at + 1, keyEnd - 1);
      at = skipColon(text, keyEnd);
      const value = Json.read(text, at, depth + 1, levels - 1);
      members.push({ name, key, value });
      at = skipSpace(text, at + value.bytes.length);
    }
    return new Json(text.slice(start, at + 1) as Bytes, undefined, members);
  }

  get bytes(): Bytes {
    this.text ??= this.serialize();
    return this.text;
  }

  /** The value's bytes, with each indexed member apart. Joining them to write them would copy a long one whole. */
  get pieces(): readonly Bytes[] {
    if (!this.index?.length) return this.parts ?? [this.bytes];
    const pieces = this.index.flatMap(({ name, key, value }, position) => [
      `${position === 0 ? '{' : ','}${key ?? quote(name)}:` as Bytes,
      ...value.pieces,
    ]);
    return [...pieces, '}' as Bytes];
  }

  /** The value as `JSON.parse` gives it. It may be shared: do not change it. */
  get value(): unknown {
    if (this.parsed === undefined) {
      this.parsed =
        this.text === undefined
          ? Object.fromEntries(this.members.map((member) => [member.name, member.value.value]))
          : JSON.parse(toText(this.text));
    }
    return this.parsed;
  }

  get type(): 'object' | 'array' | 'string' | 'number' | 'boolean' | 'null' {
    if (this.index !== undefined) return 'object';
    if (this.text === undefined) {
      if (this.parsed === null) return 'null';
      return Array.isArray(this.parsed) ? 'array' : (typeof this.parsed as 'object' | 'string' | 'number' | 'boolean');
    }
    const first = this.text.charCodeAt(0);
    if (first === 0x22) return 'string';
    if (first === OPEN_OBJECT) return 'object';
    if (first === OPEN_ARRAY) return 'array';
    return first <= 0x39 ? 'number' : first === 0x6e ? 'null' : 'boolean';
  }

  /** The value, if it is a string. */
  get string(): string | undefined {
    if (this.type !== 'string') return undefined;
    if (this.parsed === undefined && skipPlainString(this.bytes, 0) > 0) this.parsed = this.bytes.slice(1, -1);
    return this.value as string;
  }

  /** The value, if it is a number. */
  get number(): number | undefined {
    if (this.type !== 'number') return undefined;
    return Number(this.parsed ?? this.text);
  }

  /** An object's members in order, repeated keys too; none for any other type. */
  get members(): readonly Member[] {
    if (this.index !== undefined) return this.index;
    if (this.type !== 'object') return NO_MEMBERS;
    // What was accepted is never refused later: it has fewer keys than bytes.
    keysLeft = this.text?.length ?? 0;
    const object =
      this.text === undefined ? Json.object(this.parsed as Record<string, unknown>) : Json.read(this.text, 0, 0, 1);
    this.index = object.members;
    return this.index;
  }

  /** An array's items; none for any other type. */
  get items(): Json[] {
    return this.firstItems(Number.POSITIVE_INFINITY);
  }

  /** As `items`, and no more than `count` of them. */
  firstItems(count: number): Json[] {
    if (this.type !== 'array') return [];
    const { text } = this;
    if (text === undefined) return (this.parsed as unknown[]).slice(0, count).map(Json.of);
    const items: Json[] = [];
    for (let at = skipSpace(text, 1); items.length < count && byteAt(text, at) !== CLOSE_ARRAY; ) {
      const item = Json.read(text, at, 0, 0);
      items.push(item);
      at = skipSpace(text, at + item.bytes.length);
      if (byteAt(text, at) === COMMA) at = skipSpace(text, at + 1);
    }
    return items;
  }

  /** A member's value. The last of repeated keys wins, as in `JSON.parse`. */
  get(name: string): Json | undefined {
    const { members } = this;
    for (let i = members.length - 1; i >= 0; i--) {
      const member = members[i] as Member;
      if (member.name === name) return member.value;
    }
    return undefined;
  }

  /** This object with one member set to a Json or plain value, or removed if the value is undefined. */
  with(name: string, value: unknown): Json {
    const members: Member[] = [];
    let found = false;
    for (const member of this.members) {
      if (member.name !== name) members.push(member);
      else {
        if (!found && value !== undefined) members.push({ name, key: member.key, value: Json.of(value) });
        found = true;
      }
    }
    if (!found) {
      if (value === undefined) return this;
      members.push({ name, key: undefined, value: Json.of(value) });
    }
    return Json.fromMembers(members);
  }

  /** This object less the named members. */
  without(names: readonly string[]): Json {
    const members = this.members.filter((member) => !names.includes(member.name));
    return members.length === this.members.length ? this : Json.fromMembers(members);
  }

  toJSON(): unknown {
    return this.value;
  }

  private serialize(): Bytes {
    if (this.parsed !== undefined && this.index === undefined) return fromText(JSON.stringify(this.parsed));
    let text = '';
    for (const { name, key, value } of this.members) {
      text += `${text === '' ? '' : ','}${key ?? quote(name)}:${value.bytes}`;
    }
    return `{${text}}` as Bytes;
  }
}

const PLAIN = /^[\w./$-]*$/;

/** A string as JSON bytes. */
export function quote(text: string): Bytes {
  return PLAIN.test(text) ? (`"${text}"` as Bytes) : fromText(JSON.stringify(text));
}
