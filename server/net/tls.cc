#include "server/net/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <vector>

#include "base/status.h"

namespace ragtime {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

Bio Reading(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Returns nothing if any of them is damaged, as the last is in a file that is half written.
std::vector<Certificate> ReadCertificates(const std::string& pem) {
  const Bio bio = Reading(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509_AUX(bio.get(), nullptr, nullptr, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) certificates.clear();
  ERR_clear_error();
  return certificates;
}

bool UseIdentity(SSL_CTX* context, const std::string& certificates, const std::string& key) {
  const std::vector<Certificate> chain = ReadCertificates(certificates);
  char no_passphrase[] = "";  // Without one, OpenSSL would ask at the terminal.
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> private_key(
      PEM_read_bio_PrivateKey(Reading(key).get(), nullptr, nullptr, no_passphrase), EVP_PKEY_free);
  if (chain.empty() || private_key == nullptr) return false;
  bool ok = SSL_CTX_use_cert_and_key(context, chain[0].get(), private_key.get(), nullptr, 1) == 1;
  for (size_t i = 1; ok && i < chain.size(); ++i) {
    ok = SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
  }
  return ok;
}

bool RequireClientCertificates(SSL_CTX* context, const std::string& client_ca) {
  const std::vector<Certificate> authorities = ReadCertificates(client_ca);
  for (const Certificate& authority : authorities) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
    SSL_CTX_add_client_CA(context, authority.get());
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without an id, a client that resumes a session would be refused.
  const unsigned char id[] = "ragtime";
  SSL_CTX_set_session_id_context(context, id, sizeof id);
  return !authorities.empty();
}

// The connection's own data is the name of its port's protocol. Each name that the client offers
// follows a byte with its size, which OpenSSL has checked.
int ChooseProtocol(SSL* tls, const unsigned char** chosen, unsigned char* chosen_size,
                   const unsigned char* offered, unsigned int offered_size, void* /*argument*/) {
  const std::string_view protocol = static_cast<const char*>(SSL_get_app_data(tls));
  for (const unsigned char* next = offered; next < offered + offered_size; next += 1 + *next) {
    *chosen = next + 1;
    *chosen_size = *next;
    if (protocol == std::string_view(reinterpret_cast<const char*>(*chosen), *chosen_size)) {
      return SSL_TLSEXT_ERR_OK;
    }
  }
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

absl::StatusOr<TlsContext> MakeTlsContext(const std::string& certificates, const std::string& key,
                                          const std::string& client_ca) {
  const TlsContext owner(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  // RFC 9113, section 9.2, asks for these three.
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_alpn_select_cb(context, ChooseProtocol, nullptr);
  // Tickets still let clients resume, and cost the server no memory.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);

  if (!UseIdentity(context, certificates, key)) {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return Invalid("--tls-cert and --tls-key are not a matching set in PEM{}",
                   reason != nullptr ? fmt::format(" ({})", reason) : "");
  }
  if (!client_ca.empty() && !RequireClientCertificates(context, client_ca)) {
    return Invalid("--tls-client-ca does not hold certificates in PEM");
  }
  return owner;
}

}  // namespace ragtime
