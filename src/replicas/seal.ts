/** What replicas tell each other holds callers' tokens, so it crosses the store encrypted, under a key for each pair. */
import { createCipheriv, createDecipheriv, createECDH, createHmac, randomBytes } from 'node:crypto';

const CIPHER = 'aes-256-gcm';
/** The format of cards and frames. A replica with another is refused like one with another secret. */
const VERSION = 1;
const NONCE = 12;
const TAG = 16;
/** A frame starts with its sender: an instance, and a compressed P-256 key in base64url. */
const SENDER = { instance: 12, end: 12 + 44 };

export interface Address {
  readonly instance: string;
  readonly publicKey: string;
}

export function senderOf(frame: Buffer): Address {
  return {
    instance: frame.toString('latin1', 0, SENDER.instance),
    publicKey: frame.toString('latin1', SENDER.instance, SENDER.end),
  };
}

/** One replica, for as long as one connection to the store lasts. */
export class Identity implements Address {
  readonly publicKey: string;
  /** What it keeps in the store under its instance: its key, and proof that it knows the secret. */
  readonly card: string;
  private readonly pair = createECDH('prime256v1');
  private readonly sender: Buffer;

  constructor(
    readonly instance: string,
    private readonly secret: string,
  ) {
    this.publicKey = this.pair.generateKeys('base64url', 'compressed');
    this.card = this.cardOf(this);
    this.sender = Buffer.from(instance + this.publicKey, 'latin1');
  }

  /** The card of a replica that has our secret. */
  cardOf({ instance, publicKey }: Address): string {
    return `${publicKey} ${this.mac(`card ${instance} ${publicKey}`).toString('base64url')}`;
  }

  /** Throws if that is no key. */
  keyFor(publicKey: string): Buffer {
    return this.mac(`key ${this.pair.computeSecret(publicKey, 'base64url', 'hex')}`);
  }

  seal(key: Buffer, bytes: string): Buffer {
    const nonce = randomBytes(NONCE);
    const cipher = createCipheriv(CIPHER, key, nonce).setAAD(this.sender);
    return Buffer.concat([this.sender, nonce, cipher.update(bytes, 'latin1'), cipher.final(), cipher.getAuthTag()]);
  }

  /** Throws unless the frame was sealed with this key. */
  open(key: Buffer, frame: Buffer): string {
    const nonce = frame.subarray(SENDER.end, SENDER.end + NONCE);
    const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG });
    decipher.setAAD(frame.subarray(0, SENDER.end)).setAuthTag(frame.subarray(-TAG));
    const bytes = decipher.update(frame.subarray(SENDER.end + NONCE, -TAG));
    decipher.final();
    return bytes.toString('latin1');
  }

  private mac(text: string): Buffer {
    return createHmac('sha256', this.secret).update(`${VERSION} ${text}`).digest();
  }
}
