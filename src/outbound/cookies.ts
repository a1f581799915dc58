import type { CookieJar } from 'tough-cookie';

/** One link's cookies, by which a load balancer keeps it on one replica. The library is loaded at the first cookie. */
export class Cookies {
  private jar: CookieJar | undefined = undefined;

  header(url: URL): string | undefined {
    return this.jar?.getCookieStringSync(url.href) || undefined;
  }

  async store(url: URL, cookies: readonly string[]): Promise<void> {
    const library = await import('tough-cookie');
    this.jar ??= new library.CookieJar();
    for (const cookie of cookies) this.jar.setCookieSync(cookie, url.href, { ignoreError: true });
  }
}
