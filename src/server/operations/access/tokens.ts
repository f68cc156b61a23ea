/** Making, listing and revoking tokens. */
import { randomBytes } from 'node:crypto';
import type { Token } from '../../../model/access.ts';
import { timeOf } from '../../../model/clock.ts';
import { Refusal } from '../../../model/errors.ts';
import type {
  Identity,
  NewToken,
  TokenOrder,
  TokenPage,
  TokenView,
} from '../../../protocol/access.ts';
import { type Context, type Guards, read, write } from '../context.ts';
import { type PageRequest, pageOf } from '../paging.ts';
import { authorize, type Caller } from './caller.ts';
import { dropGrantsOf } from './grants.ts';
import { hashSecret } from './hashing.ts';

const MAX_TOKENS = 10_000;
/** Lets secret scanners recognize a leaked token. */
const PREFIX = 'boreal_';

export function identityOf({ grants }: Guards, caller: Caller): Identity {
  const { name, scope, roles, expiresAtMs } = caller;
  const granted = scope === 'read' || scope === 'deploy' ? grants.rolesOf(caller) : [];
  const expires = expiresAtMs === undefined ? null : timeOf(expiresAtMs);
  return { name, scope, roles: [...roles], granted, expires };
}

function viewOfToken(guards: Guards, token: Token): TokenView {
  const { createdAtMs, createdBy, file } = token;
  const state = guards.keyring.stateOf(token);
  return { ...identityOf(guards, token), state, created: timeOf(createdAtMs), createdBy, file };
}

/** The reply is the only place where its text ever appears. */
export function createToken(context: Context, order: TokenOrder): Promise<NewToken> {
  const { cluster, keyring, caller } = context;
  const { name, scope, roles = [], expiresIn, password } = order;
  const create = (): NewToken => {
    const { tokens } = cluster.tables;
    if (keyring.named(name)) {
      throw new Refusal('conflict', `There is a token ${name} already; choose another name.`);
    }
    if (tokens.size >= MAX_TOKENS) {
      throw new Refusal('conflict', `There are ${MAX_TOKENS} tokens; revoke some.`);
    }
    // The name is part of it, so two people may have the same password and neither can tell.
    const text = password ? `${name}:${password}` : PREFIX + randomBytes(32).toString('base64url');
    const nowMs = cluster.clock.now();
    const token: Token = {
      key: tokens.nextKey,
      name,
      hash: hashSecret(text),
      scope,
      roles: [...new Set(roles)],
      createdAtMs: nowMs,
      createdBy: caller.name,
      expiresAtMs: expiresIn === undefined ? undefined : nowMs + expiresIn,
    };
    tokens.put(token);
    dropGrantsOf(context, name);
    return { ...viewOfToken(context, token), token: text };
  };
  const detailOf = ({ expires }: NewToken): string =>
    [scope, roles.length > 0 && `for ${roles.join(', ')}`, expires && `until ${expires}`]
      .filter(Boolean)
      .join(' ');
  return write(context, { action: 'token.create', target: name }, create, detailOf);
}

export function listTokens(context: Context, query: PageRequest): Promise<TokenPage> {
  const { cluster, caller } = context;
  return read(cluster, async () => {
    authorize(caller, 'admin');
    const { items, next } = await pageOf(cluster, query, {
      take: (limit, afterKey) => cluster.tables.tokens.take(limit, afterKey),
      view: (token) => viewOfToken(context, token),
    });
    return { tokens: items, next };
  });
}

export function revokeToken(context: Context, name: string): Promise<void> {
  const { cluster, keyring } = context;
  const { tokens } = cluster.tables;
  const isAdmin = (token: Token): boolean =>
    token.scope === 'admin' && keyring.stateOf(token) === 'active';
  return write(context, { action: 'token.revoke', target: name }, () => {
    const token = keyring.named(name);
    if (!token) {
      throw new Refusal('not-found', `There is no token ${name}; "boreal token list" lists them.`);
    }
    if (isAdmin(token) && tokens.all().filter(isAdmin).length === 1) {
      throw new Refusal('conflict', `${name} is the last admin token; create another first.`);
    }
    dropGrantsOf(context, name);
    if (token.file === undefined) tokens.delete(token.key);
    else if (!token.revoked) tokens.put({ ...token, revoked: true });
  });
}
