// cub's loads and stores of a block's tile.
#pragma once

#include "block.h"

namespace cub {

enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT,
  BLOCK_LOAD_STRIPED,
  BLOCK_LOAD_VECTORIZE,
  BLOCK_LOAD_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};

enum BlockStoreAlgorithm {
  BLOCK_STORE_DIRECT,
  BLOCK_STORE_STRIPED,
  BLOCK_STORE_VECTORIZE,
  BLOCK_STORE_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

namespace detail {

// The two enumerations agree.
template <class T, int kSize, int kItems, int kAlgorithm>
class Tile : public Collective<Slots<T, kAlgorithm >= BLOCK_LOAD_TRANSPOSE ? kSize : 1>, kSize> {
 public:
  using Tile::Collective::Collective;

 protected:
  OPSDK_INLINE int place_of(int item) const {
    return kAlgorithm == BLOCK_LOAD_STRIPED ? item * kSize + this->rank_
                                            : this->rank_ * kItems + item;
  }

  // cub transposes through the storage, so a kernel that reuses it too soon must be caught.
  OPSDK_INLINE void use_storage(T item) {
    if constexpr (kAlgorithm >= BLOCK_LOAD_TRANSPOSE) {
      this->storage_.at[this->rank_] = item;
      kAlgorithm == BLOCK_LOAD_TRANSPOSE ? __syncthreads() : __syncwarp();
      int other = (this->rank_ ^ 1) < kSize ? this->rank_ ^ 1 : this->rank_;
      (void)*reinterpret_cast<volatile char *>(&this->storage_.at[other]);
    }
  }
};

}  // namespace detail

template <class T, int kX, int kItems, BlockLoadAlgorithm kAlgorithm = BLOCK_LOAD_DIRECT,
          int kY = 1, int kZ = 1, int kArchitecture = 0>
struct BlockLoad : detail::Tile<T, kX * kY * kZ, kItems, kAlgorithm> {
  using BlockLoad::Tile::Tile;

  template <class Input>
  OPSDK_INLINE void Load(Input input, T (&items)[kItems], int valid = INT_MAX) {
    for (int k = 0; k < kItems; ++k)
      if (this->place_of(k) < valid) items[k] = input[this->place_of(k)];
    this->use_storage(items[0]);
  }

  template <class Input, class Default>
  OPSDK_INLINE void Load(Input input, T (&items)[kItems], int valid, Default otherwise) {
    for (T &item : items) item = otherwise;
    Load(input, items, valid);
  }
};

template <class T, int kX, int kItems, BlockStoreAlgorithm kAlgorithm = BLOCK_STORE_DIRECT,
          int kY = 1, int kZ = 1, int kArchitecture = 0>
struct BlockStore : detail::Tile<T, kX * kY * kZ, kItems, kAlgorithm> {
  using BlockStore::Tile::Tile;

  template <class Output>
  OPSDK_INLINE void Store(Output output, T (&items)[kItems], int valid = INT_MAX) {
    this->use_storage(items[0]);
    for (int k = 0; k < kItems; ++k)
      if (this->place_of(k) < valid) output[this->place_of(k)] = items[k];
  }
};

}  // namespace cub
