"""Trains a small network on data from DataLoader workers, and prints the losses."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(1)
torch.use_deterministic_algorithms(True)
images = torch.randn(1024, 1, 16, 16)
labels = (images[:, 0, :8].sum((1, 2)) > 0).long()
loader = DataLoader(TensorDataset(images, labels), batch_size=32, shuffle=True, num_workers=2)
features = [nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
model = nn.Sequential(*features, nn.Dropout(0.1), nn.Linear(8 * 7 * 7, 2))
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)

for epoch in range(4):
    total = 0.0
    for batch, wanted in loader:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(batch), wanted)
        loss.backward()
        optimiser.step()
        total += loss.item()
    print(f"epoch {epoch}: loss {total / len(loader):.4f}")

torch.save(model.state_dict(), "model.pt")
model.load_state_dict(torch.load("model.pt"))
print("right:", int((model.eval()(images).argmax(1) == labels).sum()))
