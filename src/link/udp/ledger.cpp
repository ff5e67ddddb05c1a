#include "link/udp/ledger.hpp"

#include <sys/mman.h>

#include "base/raw_pages.hpp"

namespace weft::link::udp {

static_assert(std::atomic<Ledger::Progress>::is_always_lock_free);

void LedgerBook::Note::write(LedgerBook& book, Ledger::Kind kind, const Ledger::Terms& terms,
                             wire::Psn next) {
  if (entry_ == nullptr) {
    book_ = &book;
    entry_ = book.take();
    if (entry_ == nullptr) return;
    entry_->progress = {next, 0};
    entry_->owes_ack = 0;
  }
  entry_->kind = Ledger::Kind::none;
  entry_->terms = terms;
  entry_->kind = kind;
}

void LedgerBook::Note::clear() {
  if (entry_ != nullptr) book_->give_back(*std::exchange(entry_, nullptr));
}

Result<std::unique_ptr<LedgerBook>> LedgerBook::create() {
  WEFT_TRY(memfd, make_sealed_memfd("ledger-of-weft", sizeof(Ledger)));
  WEFT_TRY(pages, Mapping::of_shared(memfd, sizeof(Ledger)));
  // A core dump would bring in every page.
  raw_madvise(pages.data(), sizeof(Ledger), MADV_DONTDUMP);
  auto book = std::make_unique<LedgerBook>();
  book->memfd_ = std::move(memfd);
  book->pages_ = std::move(pages);
  return book;
}

Ledger::Entry* LedgerBook::take() {
  const Lock held(mutex_);
  if (free_count_ != 0) return &ledger().entries[free_[--free_count_]];
  if (used_ == Ledger::capacity) return nullptr;
  ledger().used = ++used_;
  return &ledger().entries[used_ - 1];
}

void LedgerBook::give_back(Ledger::Entry& entry) {
  entry.kind = Ledger::Kind::none;
  const Lock held(mutex_);
  free_[free_count_++] = &entry - ledger().entries.data();
}

}  // namespace weft::link::udp
