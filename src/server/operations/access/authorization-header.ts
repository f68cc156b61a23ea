/** `USER:PASSWORD`, from an `Authorization` header. */
export function basicLogin(header: string | undefined): string | undefined {
  const [, encoded] = /^Basic +(\S+)$/i.exec(header ?? '') ?? [];
  return encoded && Buffer.from(encoded, 'base64').toString();
}

/** The token in an `Authorization` header. */
export function bearerToken(header: string | undefined): string | undefined {
  return /^Bearer +(\S+)$/i.exec(header ?? '')?.[1];
}
