import type { Cancel } from '../protocol/cancel.js';
import { type Notification, newNotification } from '../protocol/message.js';
import { RESOURCE_UPDATED } from '../protocol/methods.js';

/** Tells every client that listens, on every outlet. Only what the server's capabilities announce is sent. */
export interface Notifier {
  toolsChanged(): void;
  promptsChanged(): void;
  resourcesChanged(): void;
  resourceUpdated(uri: string): void;
}

/** Carries a source's changes to each of its open links. */
export class Changes {
  private readonly listeners = new Set<(change: Notification) => void>();

  readonly notifier: Notifier = {
    toolsChanged: () => this.publish(newNotification('notifications/tools/list_changed')),
    promptsChanged: () => this.publish(newNotification('notifications/prompts/list_changed')),
    resourcesChanged: () => this.publish(newNotification('notifications/resources/list_changed')),
    resourceUpdated: (uri) => this.publish(newNotification(RESOURCE_UPDATED, { uri })),
  };

  follow(listener: (change: Notification) => void, until: Cancel): void {
    this.listeners.add(listener);
    until.on(() => this.listeners.delete(listener));
  }

  private publish(change: Notification): void {
    for (const listener of this.listeners) listener(change);
  }
}
