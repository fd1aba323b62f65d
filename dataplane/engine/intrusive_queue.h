// A FIFO that links its items through their own `next` member, so that an empty one is a single pointer.
#pragma once

#include <utility>

namespace fabemu {

template <class Item>
class IntrusiveQueue {
public:
    [[nodiscard]] bool empty() const { return last_ == nullptr; }
    [[nodiscard]] Item& front() const { return *last_->next; }

    void push(Item& item) {
        item.next = empty() ? &item : std::exchange(last_->next, &item);
        last_ = &item;
    }

    Item& pop() {
        Item& first = front();
        last_->next = first.next;
        if (&first == last_) last_ = nullptr;
        return first;
    }

    void remove(const Item& unwanted) {
        IntrusiveQueue kept;
        while (!empty()) {
            Item& item = pop();
            if (&item != &unwanted) kept.push(item);
        }
        *this = kept;
    }

    template <class Visitor>
    void for_each(Visitor visit) const {
        if (empty()) return;
        for (const Item* item = last_->next; item != last_; item = item->next) visit(*item);
        visit(*last_);
    }

private:
    Item* last_ = nullptr;  // the items form a ring, so this one points at the first
};

}  // namespace fabemu
