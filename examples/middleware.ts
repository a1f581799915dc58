// Middleware of your own: it refuses one argument, and adds each call's duration to its result.
import { errorResponse, Json, type Middleware, serveHttp, withResult, wrap } from 'mcp-ferry';
import { greeter } from './greeter.js';

const timed: Middleware = (next) =>
  wrap(next, {
    async request(request, call) {
      if (request.params.get('arguments')?.get('name')?.string === '')
        return errorResponse(-32602, 'The name is empty');
      const start = performance.now();
      const response = await next.request(request, call);
      if (!response.result) return response;
      const meta = (response.result.get('_meta') ?? Json.EMPTY).with('com.example/ms', performance.now() - start);
      return withResult(response, response.result.with('_meta', meta));
    },
  });

const server = await serveHttp(greeter, { port: Number(process.env.PORT ?? 8080), middleware: [timed] });
console.error(`Listening on ${server.url}`);
