// Starts oidc-provider, an OpenID Certified provider, with one client. docs/lab.md lists its settings.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import Provider from 'oidc-provider';

const { ISSUER, CLIENT_ID, CLIENT_SECRET, REDIRECT_URI } = process.env;
const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });

const provider = new Provider(ISSUER, {
  clients: [{ client_id: CLIENT_ID, client_secret: CLIENT_SECRET, redirect_uris: [REDIRECT_URI] }],
  jwks: { keys: [privateKey.export({ format: 'jwk' })] },
  cookies: { keys: [randomUUID()] },
  claims: { email: ['email', 'email_verified'] },
  // Puts the email address in the ID token too, as most providers do.
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@people.test`, email_verified: true }),
  }),
});
// An Ingress ends TLS, so the scheme comes from X-Forwarded-Proto.
provider.proxy = true;
provider.listen(8080);

// The first process of a container ignores a signal for which it has no handler.
process.on('SIGTERM', () => process.exit());
