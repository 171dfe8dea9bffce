// Forwards a Franka's state to torquewatch, and says whether the arm may move.
// FCI takes one connection, so this has to live in the program that controls the arm:
//
//   Torquewatch watch(7400, 7401);
//   robot.read([&](const franka::RobotState& state) { return !watch.permits(state); });
//   robot.control([&](const franka::RobotState& state, franka::Duration) {
//     if (!watch.permits(state)) { /* brake to rest, then return franka::MotionFinished */ }
//     ...
//   });
//
// Keep calling it between motions too, from robot.read: silence is a fault. libfranka calls
// nothing back while it starts or ends a motion. So stay in one robot.control and hold the pose
// between moves, or set detection.timeout_s above that pause, which a `gap` event will show.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <stdexcept>

class Torquewatch {
 public:
  Torquewatch(int source_port, int permit_port) : source_(loopback(source_port)) {
    sockaddr_in own = loopback(permit_port);
    if (bind(socket_, reinterpret_cast<sockaddr*>(&own), sizeof own) != 0) {
      close(socket_);
      throw std::runtime_error("torquewatch: the permit's port is taken");
    }
    const int on = 1;
    setsockopt(socket_, SOL_SOCKET, SO_TIMESTAMP, &on, sizeof on);
  }
  Torquewatch(const Torquewatch&) = delete;
  ~Torquewatch() { close(socket_); }

  // Never blocks. State is franka::RobotState, whose tau_J includes gravity.
  template <typename State>
  bool permits(const State& state) {
    char text[1024];
    int size = std::sprintf(text, "{\"t\":%.3f", state.time.toSec());
    size += list(text + size, "q", state.q);
    size += list(text + size, "dq", state.dq);
    size += list(text + size, "tau", state.tau_J);
    const bool guiding = state.robot_mode == decltype(state.robot_mode)::kGuiding;
    size += std::sprintf(text + size, ",\"guiding\":%s}", guiding ? "true" : "false");
    sendto(socket_, text, size, 0, reinterpret_cast<sockaddr*>(&source_), sizeof source_);

    const auto now = std::chrono::steady_clock::now();
    const bool paused = now - called_at_ > kPermitLasts;
    called_at_ = now;
    for (timeval came; receive(text, sizeof text, &came);) {
      // After a pause, what waits in the socket may be old.
      const auto age = paused ? age_of(came) : std::chrono::microseconds(0);
      permit_ = age.count() >= 0 && std::strstr(text, "\"permit\":true") != nullptr;
      heard_at_ = now - age;
    }
    return permit_ && now - heard_at_ < kPermitLasts;
  }

 private:
  static constexpr std::chrono::milliseconds kPermitLasts{50};

  static sockaddr_in loopback(int port) {
    return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  }

  static std::chrono::microseconds age_of(timeval stamp) {
    timeval now;
    gettimeofday(&now, nullptr);
    return std::chrono::seconds(now.tv_sec - stamp.tv_sec) +
           std::chrono::microseconds(now.tv_usec - stamp.tv_usec);
  }

  bool receive(char* text, size_t room, timeval* came) {
    alignas(cmsghdr) char stamp[CMSG_SPACE(sizeof *came)] = {};
    iovec part{text, room - 1};
    msghdr message{nullptr, 0, &part, 1, stamp, sizeof stamp, 0};
    const ssize_t size = recvmsg(socket_, &message, 0);
    if (size <= 0) return false;
    text[size] = '\0';
    std::memcpy(came, CMSG_DATA(reinterpret_cast<cmsghdr*>(stamp)), sizeof *came);
    return true;
  }

  template <typename Values>
  static int list(char* text, const char* name, const Values& values) {
    int size = std::sprintf(text, ",\"%s\":[", name);
    for (double value : values) size += std::sprintf(text + size, "%.9g,", value);
    text[size - 1] = ']';
    return size;
  }

  int socket_ = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
  sockaddr_in source_;
  bool permit_ = false;
  std::chrono::steady_clock::time_point heard_at_, called_at_;
};
