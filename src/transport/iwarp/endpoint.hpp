// One queue pair's side of an iWARP connection. It does no I/O of its own and reads no clock.
#pragma once

#include <memory>

#include "transport/iwarp/placer.hpp"
#include "transport/iwarp/stream.hpp"

namespace weft::transport::iwarp {

/// Scratch memory, shared by all endpoints: none keeps anything here between calls.
struct Workspace {
  // Not defaulted: value-initialisation would make the arrays resident.
  Workspace() {}

  Batch batch;
  Sender::Trail trail;
  std::array<std::byte, 128 << 10> input;
};

class Endpoint final : public verbs::Transport, Stream::User {
 public:
  /// The connection manager.
  class Owner {
   public:
    /// The initiator's first frame has come. Only a responder hears this.
    virtual void on_first_frame() = 0;
    /// The endpoint must not be used any more.
    virtual void on_closed() = 0;

   protected:
    ~Owner() = default;
  };

  Endpoint(verbs::QueuePair& qp, std::unique_ptr<Stream> stream, const Terms& terms,
           Workspace& workspace, Owner& owner);

  /// A responder sends nothing until it has had a frame, or until this is called.
  void stop_waiting();
  /// Closes the connection in good order, and flushes the queue pair.
  void close();

  void on_modified(int /*mask*/) override {}
  void transmit() override;
  bool sending() const override { return sender_.has_requests_under_way(); }
  Duration patience() override;
  void stop() override;

 private:
  Stream::Intake on_readable() override;
  void on_turn_to_write() override;
  void on_silence() override;

  Result<std::size_t> read_once(bool& drained);
  void write_frames();
  bool write_rest_of_frame();
  bool write_batch();
  void on_write_error(Errno error);
  void on_read_error(Errno error);
  void terminate(const Fault& fault);
  void hang_up(const std::vector<std::byte>& last_words);

  verbs::QueuePair& qp_;
  std::unique_ptr<Stream> stream_;
  Workspace& workspace_;
  Owner& owner_;
  bool crc_;
  bool open_ = true;
  bool awaits_first_frame_;
  /// Posts need not try to write: a turn will come, or the stream takes no more.
  bool awaits_turn_ = false;
  bool deferred_ = false;
  Sender sender_;
  Placer placer_;
  wire::Deframer deframer_;
  /// Of a frame that the stream took in part. It is a copy, since the region may go at any time.
  std::vector<std::byte> rest_of_frame_;
};

}  // namespace weft::transport::iwarp
