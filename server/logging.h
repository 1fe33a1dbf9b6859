#ifndef RAGTIME_SERVER_LOGGING_H_
#define RAGTIME_SERVER_LOGGING_H_

#include <string>

namespace ragtime {

// Sends our log, and our libraries', to standard error: a line for each event, as "text" or "json".
void StartLogging(const std::string& format, const std::string& level);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_LOGGING_H_
