#include "server/core/auth.h"

#include <openssl/crypto.h>
#include <spdlog/spdlog.h>

#include "absl/strings/match.h"
#include "base/files.h"

namespace ragtime {
namespace {

// A pipe, such as a shell's <(command), can be read only once.
bool CanReread(const std::string& path) {
  std::error_code ignored;
  return !std::filesystem::is_other(path, ignored);
}

absl::StatusOr<std::string> ReadIfGiven(const char* flag, const std::string& path) {
  if (path.empty()) return "";
  return Within(flag, ReadCredential(path));
}

// Logs a change, or an error that is not the same as the last one.
void Report(const char* what, const absl::StatusOr<bool>& changed, absl::Status& last_error) {
  if (changed.ok() && *changed) spdlog::info("using the new {}", what);
  if (!changed.ok() && changed.status() != last_error) {
    spdlog::error("keeping the old {}: {}", what, MessageOf(changed.status()));
  }
  last_error = changed.status();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Authenticator>> Authenticator::Make(const SecurityFiles& paths) {
  std::unique_ptr<Authenticator> authenticator(new Authenticator(paths));
  if (!paths.token.empty()) RAGTIME_RETURN_IF_ERROR(authenticator->ReadTokenFile().status());
  if (paths.tls_cert.empty() && paths.tls_key.empty() && paths.tls_client_ca.empty()) {
    return authenticator;
  }
  if (paths.tls_cert.empty() || paths.tls_key.empty()) {
    return Invalid("TLS needs both --tls-cert and --tls-key");
  }
  RAGTIME_RETURN_IF_ERROR(authenticator->ReadTlsFiles().status());
  return authenticator;
}

void Authenticator::Reread() {
  if (!paths_.token.empty() && CanReread(paths_.token)) {
    Report("token", ReadTokenFile(), last_token_error_);
  }
  if (!paths_.tls_cert.empty() && CanReread(paths_.tls_cert) && CanReread(paths_.tls_key) &&
      CanReread(paths_.tls_client_ca)) {
    Report("certificates", ReadTlsFiles(), last_tls_error_);
  }
}

absl::StatusOr<bool> Authenticator::ReadTokenFile() {
  RAGTIME_ASSIGN_OR_RETURN(const std::string token,
                           Within("--token-file", ReadToken(paths_.token)));
  const absl::MutexLock lock(&mutex_);
  return std::exchange(token_, token) != token;
}

absl::StatusOr<bool> Authenticator::ReadTlsFiles() {
  SecurityFiles texts;
  RAGTIME_ASSIGN_OR_RETURN(texts.tls_cert, ReadIfGiven("--tls-cert", paths_.tls_cert));
  RAGTIME_ASSIGN_OR_RETURN(texts.tls_key, ReadIfGiven("--tls-key", paths_.tls_key));
  RAGTIME_ASSIGN_OR_RETURN(texts.tls_client_ca,
                           ReadIfGiven("--tls-client-ca", paths_.tls_client_ca));
  if (texts == tls_texts_) return false;
  RAGTIME_ASSIGN_OR_RETURN(TlsContext tls,
                           MakeTlsContext(texts.tls_cert, texts.tls_key, texts.tls_client_ca));
  tls_texts_ = std::move(texts);
  const absl::MutexLock lock(&mutex_);
  tls_ = std::move(tls);
  return true;
}

TlsContext Authenticator::tls() const {
  const absl::ReaderMutexLock lock(&mutex_);
  return tls_;
}

absl::Status Authenticator::CheckToken(std::string_view authorization) const {
  constexpr absl::string_view kScheme = "Bearer ";
  if (paths_.token.empty()) return absl::OkStatus();
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()}, kScheme)) {
    return absl::UnauthenticatedError("this server needs a bearer token");
  }
  const std::string_view given = authorization.substr(kScheme.size());
  const absl::ReaderMutexLock lock(&mutex_);
  if (given.size() == token_.size() &&
      CRYPTO_memcmp(given.data(), token_.data(), given.size()) == 0) {
    return absl::OkStatus();
  }
  return absl::UnauthenticatedError("the bearer token is wrong");
}

}  // namespace ragtime
