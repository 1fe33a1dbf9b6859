#ifndef RAGTIME_SERVER_LOGGING_H_
#define RAGTIME_SERVER_LOGGING_H_

#include <string>

namespace ragtime {

// Sends our log, and protobuf's, to standard error: a line for each event, as "text" or "json".
void StartLogging(const std::string& format, const std::string& level);

// From now on a thread of its own writes the log, so a reader that stalls holds up no other thread.
// That thread inherits the caller's blocked signals. No other thread may be logging yet.
void LogInBackground();

// Waits a short while for the rest of the log to be written, and returns whether it was.
bool FinishLogging();

}  // namespace ragtime

#endif  // RAGTIME_SERVER_LOGGING_H_
